"""A time limit on each call into an environment. The kernel keeps it, so C code cannot evade it."""

import faulthandler
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

_FRAME = re.compile(r'File "(.*)", line (\d+)')

_seconds: float | None = None  # a process has one alarm clock


@contextmanager
def in_time() -> Iterator[None]:
    """Goes round one call. It does nothing in a process that has set no limit."""
    if _seconds is None:
        yield
        return
    signal.setitimer(signal.ITIMER_REAL, _seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class EnvTimeout(NamedTuple):
    """For workers, which are replaced: an overdue call ends its process, and leaves a note."""

    seconds: float | None
    note: Path  # on each node's own disk

    def begin(self) -> None:
        global _seconds
        _seconds = self.seconds
        if self.seconds is not None:
            _note_alarms_in(self.note)

    def finding(self) -> str | None:
        """Where an environment has hung since the last call, if one has."""
        with suppress(FileNotFoundError), self.note.open("r+", errors="replace") as note:
            stack = note.read()
            note.truncate(0)
            if place := _FRAME.search(stack):
                return _overdue(self.seconds, place[1], place[2])
        return None


@cache
def _note_alarms_in(note: Path) -> IO[bytes]:
    """The cache keeps the file open."""
    note.parent.mkdir(0o700, parents=True, exist_ok=True)
    file = note.open("ab")
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, file, all_threads=False, chain=True)
    return file


class Overdue(BaseException):
    """No `except Exception` in an environment's own loop can swallow it."""


@contextmanager
def interrupted_after(seconds: float | None) -> Iterator[None]:
    """For the driver, which must live on to say why. C code that never returns escapes this."""
    global _seconds
    before = _seconds

    def interrupt(number: int, frame: object) -> None:
        code, line = frame.f_code, frame.f_lineno  # type: ignore[attr-defined]
        raise Overdue(_overdue(seconds, code.co_filename, line))

    handler, _seconds = signal.signal(signal.SIGALRM, interrupt), seconds
    try:
        yield
    finally:
        _seconds = before
        signal.signal(signal.SIGALRM, handler)


def _overdue(seconds: float | None, file: str, line: object) -> str:
    return (
        f"the environment gave no answer within runtime.env_seconds ({seconds:g}), "
        f"at {file}, line {line}. Mend it, or raise that limit"
    )
