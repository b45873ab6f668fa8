"""Users' text in the narrower forms that MLflow and its databases take."""

import posixpath
import re

from swm_ray.hashing import digest

_LONGEST_NAME = 250
_ILLEGAL = re.compile(r"[^\w./ :-]")
_PATH_LIKE = re.compile(r"\A[./]+|/[./]+|/\Z")


def legal_key(key: str) -> str:
    """Of a metric or a parameter. MLflow also reads it as a relative path."""
    is_plain = posixpath.normpath(key) == key != "." and not key.startswith(("..", "/"))
    return _distinct(_ILLEGAL.sub("_", key if is_plain else _PATH_LIKE.sub("_", key)), key)


def legal_title(title: str) -> str:
    """Of a run or an experiment."""
    return _distinct(legal_value(title) if title.strip() else "_", title)


def legal_value(value: object, longest: int | None = None) -> str:
    """A file's name can hold bytes that are not UTF-8, and PostgreSQL stores no NUL."""
    return str(value).encode(errors="backslashreplace").decode().replace("\0", r"\0")[:longest]


def _distinct(cleaned: str, original: str) -> str:
    """A name that had to change ends in a hash of the original, so no two become one."""
    if cleaned == original and 0 < len(cleaned) <= _LONGEST_NAME:
        return original
    ending = f"-{digest(original)[:8]}"
    return cleaned[: _LONGEST_NAME - len(ending)] + ending
