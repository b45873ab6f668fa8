"""Reading the batches of several steps at once."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from swm_ray.training.objective import Workers
from swm_ray.training.task import Model, TrainingTask

MOST_STEPS = 16
_MOST_BYTES = 8 * 2**20


class ReadAhead:
    """A small batch costs a visit to each shard, and several together cost hardly more."""

    def __init__(self, read: Callable[[range, Workers], Any]) -> None:
        self._read, self._steps = read, 1
        self._waiting: dict[tuple[int, int, int], Any] = {}

    def batch(self, step: int, workers: Workers) -> Any:
        if (step, workers.rank, workers.count) not in self._waiting:
            self._fill(range(step, step + self._steps), workers)
        return self._waiting.pop((step, workers.rank, workers.count))

    def _fill(self, steps: range, workers: Workers) -> None:
        joined, count = self._read(steps, workers), len(steps)
        fields = ([None] * count if part is None else part.tensor_split(count) for part in joined)
        self._waiting = {
            (step, workers.rank, workers.count): type(joined)(*parts)
            for step, *parts in zip(steps, *fields, strict=True)
        }
        size = sum(part.nbytes for part in joined if part is not None) // count
        while self._steps < MOST_STEPS and 2 * self._steps * size <= _MOST_BYTES:
            self._steps *= 2


class ReadAheadTask(TrainingTask[Model]):
    @abstractmethod
    def read(self, steps: range, workers: Workers) -> Any:
        """This worker's batches of those steps, joined along the first axis."""

    def batch(self, step: int, workers: Workers) -> Any:
        return self._ahead.batch(step, workers)

    @cached_property
    def _ahead(self) -> ReadAhead:
        return ReadAhead(self.read)
