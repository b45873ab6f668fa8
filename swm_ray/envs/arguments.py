"""Checks of an environment's arguments, which may come straight from a YAML file."""

import re
from collections.abc import Iterable
from numbers import Integral

from swm_ray.errors import InputError, suggest

MAX_SIZE = 2048
MAX_ACTION_REPEAT = 1000


def choice(name: str, value: object, known: Iterable[str]) -> str:
    """The known word that `value` spells. Case and separators are free: `UpNDown`, `up-n-down`."""
    words = {_letters(word): word for word in known}
    if isinstance(value, str) and _letters(value) in words:
        return words[_letters(value)]
    raise InputError(f"unknown {name} '{value}'. {suggest(str(value), words.values())}")


def count(name: str, value: object, most: int, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise InputError(f"{name}: {value!r} is not a whole number from {least} to {most}. Give one")


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name}: {value!r} is not a switch. Give true or false")
    return value


def rgb_mode(render_mode: object) -> str | None:
    return None if render_mode is None else choice("render_mode", render_mode, ["rgb_array"])


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())
