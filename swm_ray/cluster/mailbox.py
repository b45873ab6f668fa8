"""How training workers reach the driver. Ray Train's controller imports this, so no torch here."""

from typing import Any

import ray
from ray.train import UserCallback


class Mailbox:
    """An actor beside the driver."""

    def __init__(self) -> None:
        self._points: list[Any] = []
        self._notices: list[str] = []
        self._failure: str | None = None

    def put(self, points: list[Any]) -> None:
        self._points += points

    def say(self, line: str) -> None:
        self._notices += [] if line in self._notices else [line]  # several workers may say it

    def take(self) -> tuple[list[Any], list[str]]:
        taken, self._points, self._notices = (self._points, self._notices), [], []
        return taken

    def failure(self, cause: str | None = None) -> str | None:
        """The first cause that a retry would meet again."""
        self._failure = self._failure or cause
        return self._failure


class ForwardReports(UserCallback):  # type: ignore[misc]
    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def after_report(self, run_context: Any, metrics: list[Any], checkpoint: Any) -> None:
        ray.get(self._mailbox.put.remote(metrics[0]["points"]))
