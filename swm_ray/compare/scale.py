"""Which scores are human-normalised."""

from typing import NamedTuple

from swm_ray.compare.entries import Entry
from swm_ray.compare.metric import NORMALISED, Metric
from swm_ray.envs.atari100k import GAMES, human_normalised

_GAMES = {f"atari/{game}": game for game in GAMES}


class ScoreScale(NamedTuple):
    metric: Metric
    raw: bool

    def is_normalised(self, task: str) -> bool:
        """Whether the task's scores end on the scale from random play to human."""
        converted = self.metric.is_return and not self.raw
        return task in _GAMES and (converted or self.metric.name == NORMALISED)

    def of_return(self, task: str, value: float) -> float:
        return human_normalised(_GAMES[task], value) if self.is_normalised(task) else value

    def of_entry(self, entry: Entry) -> float:
        assert entry.score is not None
        as_given = self.raw or entry.normalised
        return entry.score if as_given else self.of_return(entry.task, entry.score)
