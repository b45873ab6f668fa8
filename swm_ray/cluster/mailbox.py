"""How training workers reach the driver. Ray Train's controller imports this, so no torch here."""

from typing import Any

import ray
from ray.train import UserCallback


class Mailbox:
    """An actor beside the driver."""

    def __init__(self) -> None:
        self._points: list[Any] = []
        self._failure: str | None = None

    def put(self, points: list[Any]) -> None:
        self._points += points

    def take(self) -> list[Any]:
        points, self._points = self._points, []
        return points

    def failure(self, cause: str | None = None) -> str | None:
        """The first cause that a retry would meet again."""
        self._failure = self._failure or cause
        return self._failure


class ForwardReports(UserCallback):  # type: ignore[misc]
    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def after_report(self, run_context: Any, metrics: list[Any], checkpoint: Any) -> None:
        ray.get(self._mailbox.put.remote(metrics[0]["points"]))
