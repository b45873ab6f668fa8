"""The two ways in which a command ends without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that is refused. The message names the input, the cause and the remedy."""


class RunError(RuntimeError):
    """A failure whose cause is known, such as a diverged loss or a lost worker."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists a few."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"
