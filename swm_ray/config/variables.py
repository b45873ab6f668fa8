"""`${NAME}` in an environment's arguments, and the secrets that stand behind such names.

A secret that is written out is swapped for a name as soon as it is read. No config holds one, so
nothing that is made from a config can leak it.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from swm_ray.config.user_state import recall, remember
from swm_ray.errors import InputError
from swm_ray.log import conceal

ARGUMENT = re.compile(
    r"(?:^|\.)(?:env\.kwargs|analysis\.shifts\.looks|\w*options)\.", re.IGNORECASE
)
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_HIDDEN = "SWM_RAY_SECRET_"
_SECRET_KEY = re.compile(
    r"(?:api|access|secret|private|licen[cs]e|auth|account|session)[_ -]?key"
    r"|pass(?:word|wd|phrase)"
    r"|(?:secret|credential|authori[sz]ation|cookie|bearer)s?(?![a-z])"
    r"|(?<![a-z])(?:auth|pwd|jwt|dsn)(?![a-z])"
    # These also begin ordinary names, such as token_colour and pass_length.
    r"|(?:tokens?|(?<![a-z])(?:pass|pw))(?:[_ -]?(?:\d+|value|string|str|id))?(?:\.|$)",
    re.IGNORECASE,
)
_SECRET_IN_TEXT = re.compile(
    r"://[^/@\s]+@|(?:key|token|secret|password|pwd|sig|signature)=|^bearer ", re.IGNORECASE
)
# The secret part of a URL, a command line, a header or JSON.
_CREDENTIAL = re.compile(
    r"(://[^/@\s:]*:(?=[^@\s]+@)(?!\d+/)|://(?=[^/@\s:]+@)|^(?:bearer|basic) (?=\S{8,}$)"
    r"|(?:key|token|secret|password|pwd|sig|signature)(?:=|[\"']: *[\"'])"
    r"|--(?:api.?key|token|secret|password) )([^@&\s\"',;]+)",
    re.IGNORECASE,
)
_NAMES_THE_NEXT = re.compile(r"--?[\w-]+|(?i:authori[sz]ation|cookie|[\w-]*api.?key)")
_SHORTEST_KEY = 16  # under a name that only ends in "key", as a door's or a dictionary's does
_SHORTEST_PIN = 1000

_held: dict[str, Any] = {}  # secrets that this process has read, and values that a driver sent


def hide_secrets(tree: Any, key: str = "") -> Any:
    def stand_in(value: Any) -> str:
        _held[name := _HIDDEN + slow_digest(json.dumps(value))] = value
        _conceal(value)
        return f"${{{name}}}"

    def part(match: re.Match[str]) -> str:
        return match[0] if _VARIABLE.search(match[2]) else match[1] + stand_in(match[2])

    def hide(key: str, value: Any) -> Any:
        if isinstance(value, str) and _VARIABLE.search(value):
            return _CREDENTIAL.sub(part, value)
        return stand_in(value) if _is_secret(key, value) else value

    return _mapped(tree, key, hide)


def hide_in_settings(tree: Any) -> Any:
    """For keys of any section, nested or dotted. Only arguments of users' code hold secrets."""
    return _mapped(tree, "", lambda k, v: hide_secrets(v, k) if ARGUMENT.search(k) else v)


def as_written(tree: Any) -> Any:
    """The inverse of `hide_secrets`. Secrets that are not at hand stay hidden."""

    def show(key: str, value: Any) -> Any:
        whole = _VARIABLE.fullmatch(str(value))
        found = _look_up(whole[1]) if whole and whole[1].startswith(_HIDDEN) else None
        return value if found is None else found

    return _mapped(tree, "", show)


def expand(tree: Any, key: str = "env.kwargs") -> Any:
    """With each variable's value in its place."""

    def fill(key: str, value: Any) -> Any:
        def value_of(match: re.Match[str]) -> Any:
            if (found := _look_up(match[1])) is None:
                raise InputError(f"{key} needs the environment variable {match[1]}. Set it")
            if names_secret(key, value) or names_secret(match[1], str(found)):
                _conceal(found)
            return found

        if not isinstance(value, str):
            return value
        whole = _VARIABLE.fullmatch(value)
        return value_of(whole) if whole else _VARIABLE.sub(lambda m: str(value_of(m)), value)

    return _mapped(tree, key, fill)


def leaves(tree: Any, key: str = "") -> list[tuple[str, Any]]:
    """Every plain value under its dotted key. A list's items share their key."""
    found: list[tuple[str, Any]] = []
    _mapped(tree, key, lambda *leaf: found.append(leaf))
    return found


def variables_in(tree: Any) -> Iterator[str]:
    for _, value in leaves(tree):
        yield from _VARIABLE.findall(value) if isinstance(value, str) else ()


def names_secret(key: str, text: str) -> bool:
    """Whether a key or a text looks like a secret's, whatever its length."""
    key = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)
    in_text = _SECRET_IN_TEXT.search(text) or _CREDENTIAL.search(text) or _HIDDEN in text
    return bool(_SECRET_KEY.search(key) or in_text)


def without_credentials(text: str) -> str:
    return _CREDENTIAL.sub(r"\1", text)


def values_for_workers(tree: Any) -> dict[str, Any]:
    """Another node has neither the driver's variables nor this user's secrets."""
    return {name: value for name in variables_in(tree) if (value := _look_up(name)) is not None}


def receive(values: Mapping[str, Any], tree: Any) -> None:
    """The values of that tree's variables. An error that quotes a secret may pass by here."""
    _held.update(values)
    for key, text in leaves(tree) if values else ():
        with suppress(InputError):
            expand(text, key)


def keep_secrets(tree: Any) -> None:
    """So that this user's later commands on the run need not be given them again."""
    for name in variables_in(tree):
        if name.startswith(_HIDDEN) and name in _held:
            remember("secrets", name, json.dumps(_held[name]))


@cache
def slow_digest(text: str) -> str:
    """The same on every machine, and too slow to try passwords against in bulk."""
    return hashlib.scrypt(text.encode(), salt=b"swm_ray", n=2**14, r=8, p=1, dklen=6).hex().upper()


def _conceal(value: Any) -> None:
    for text in (str(value), *(match[2] for match in _CREDENTIAL.finditer(str(value)))):
        conceal(text)


def _look_up(name: str) -> Any:
    if name in _held or name in os.environ:
        return _held.get(name, os.environ.get(name))
    return json.loads(recall("secrets", name) or "null")


def _is_secret(key: str, value: Any) -> bool:
    if type(value) is int:
        endings = ("password", "passwd", "key", "pin", "token", "secret")
        return value >= _SHORTEST_PIN and key.lower().endswith(endings)
    if not (isinstance(value, str) and value):
        return False
    return names_secret(key, value) or (key.lower().endswith("key") and len(value) >= _SHORTEST_KEY)


def _mapped(tree: Any, key: str, change: Callable[[str, Any], Any]) -> Any:
    if isinstance(tree, Mapping):
        return {k: _mapped(v, f"{key}.{k}".lstrip("."), change) for k, v in tree.items()}
    if type(tree) in (list, tuple):
        names = (one if _NAMES_THE_NEXT.fullmatch(str(one)) else "" for one in ("", *tree))
        keys = (f"{key}.{name}" if _SECRET_KEY.search(str(name)) else key for name in names)
        return type(tree)(_mapped(one, own, change) for one, own in zip(tree, keys, strict=False))
    return change(key, tree)
