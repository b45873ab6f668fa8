"""Progress with time left: a bar on a terminal, and plain lines anywhere else."""

import sys
from time import monotonic
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from swm_ray.log import notice

_LINE_SECONDS = 15


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{rest:02d}" if hours else f"{minutes}:{rest:02d}"


class Progress:
    def __init__(self, label: str, total: int, unit: str, done: int = 0) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, done
        self._note = ""
        self._began = self._printed = monotonic()
        self._first: tuple[float, int] | None = None
        self._left = ""
        self._bar = None
        if sys.stderr.isatty():
            self._bar = bars.Progress(
                bars.TextColumn(f"{label:<9}"),
                bars.BarColumn(bar_width=20),
                bars.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                redirect_stdout=False,
                refresh_per_second=2,
            )
            self._task = self._bar.add_task(self._status(), total=total, completed=done)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        else:
            self._print()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._left = f"in {clock(monotonic() - self._began)}" if kind is None else "stopped"
        if self._bar:
            self._bar.update(self._task, description=self._status())
            self._bar.stop()
        else:
            self._print()

    def update(self, done: int, note: str = "") -> None:
        """The rate is measured from the first update on, which leaves start-up out."""
        now = monotonic()
        self.done, self._note = done, note
        since, base = self._first = self._first or (now, done)
        if done > base and now - since > 1:
            self._left = f"{clock((self.total - done) * (now - since) / (done - base))} left"
        if self._bar:
            self._bar.update(self._task, completed=done, description=self._status())
        elif now - self._printed >= _LINE_SECONDS and done < self.total:
            self._print()

    def _status(self) -> str:
        return "  ".join(
            filter(None, (f"{self.done}/{self.total} {self.unit}", self._note, self._left))
        )

    def _print(self) -> None:
        self._printed = monotonic()
        notice(f"{self.label:<9} {self._status()}")
