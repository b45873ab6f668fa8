"""A user's file, up to a limit, as text. Errors leave the path out, for the caller to add."""

import logging

from bs4.dammit import UnicodeDammit

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of every empty file


def read_limited(path: AnyPath, limit: int, remedy: str) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(raw) > limit:
        size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} KB"
        raise InputError(f"is over the limit of {size}. {remedy}")
    return raw


def as_text(raw: bytes) -> str:
    """As its byte-order mark says, else UTF-8, else Windows-1252."""
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
