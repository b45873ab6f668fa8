"""The two ways in which a command ends without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that is refused. The message names the input, the cause and the remedy."""


class RunError(RuntimeError):
    """A failure whose cause is known, such as a diverged loss or a lost worker."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that was most likely meant, whatever the letter case."""
    spelled = {name.lower(): name for name in known}
    return next(map(spelled.get, difflib.get_close_matches(word.lower(), spelled, 1, cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists a few."""
    names = sorted(known)
    if close := nearest(word, names):
        return f"Did you mean '{close}'?"
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"
