"""The two ways in which a command ends without a traceback."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_LIBRARIES.append(str(Path(__file__).parent))


class InputError(ValueError):
    """Input that is refused. The message names the input, the cause and the remedy."""


class RunError(RuntimeError):
    """A failure whose cause is known, such as a diverged loss or a lost worker."""


def describe(error: BaseException) -> str:
    """What someone else's code raised, and where. The line stands in for a missing text."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)[1:]  # the first is who caught it
        if not (frame.filename.startswith("<") or "importlib" in Path(frame.filename).parts)
    ]
    kind, text = type(error).__name__, str(error).strip()
    said = f"{kind}: {text}" if text else kind
    if not frames:
        return said
    if not text and frames[-1].line:
        said += f" at `{frames[-1].line}`"
    theirs = [f for f in frames if not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    places = dict.fromkeys(f"{f.filename}, line {f.lineno}" for f in (frames[-1], *theirs[-1:]))
    return f"{said} ({', called from '.join(places)})"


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
