"""The stratified bootstrap: seeds are drawn again within each task, and tasks stay fixed.

A resample is a weight on each run, so that scores are sorted once and no statistic loops.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
CONFIDENCE = 0.95

_CHUNK = 100  # resamples held at once


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Sample:
    """One method's scores, task after task. Each task weighs the same, however many seeds it has.

    A score may be a whole curve. `scores` is then [runs, points], and is left in its order.
    """

    def __init__(self, tasks: Sequence[Sequence[float] | Sequence[NDArray]]) -> None:
        arrays = [np.asarray(task, float) for task in tasks]
        self.tasks = [np.sort(task) if task.ndim == 1 else task for task in arrays]
        self.scores = np.concatenate(self.tasks)
        self.counts = np.array([len(task) for task in tasks])
        self.starts = np.cumsum(self.counts) - self.counts
        self.weights = np.repeat(1 / (len(tasks) * self.counts), self.counts)

    def resample(self, generator: np.random.Generator, resamples: int) -> NDArray:
        """Weights, [resamples, runs]."""
        runs = len(self.scores)
        seeds = generator.integers(np.repeat(self.counts, self.counts), size=(resamples, runs))
        drawn = seeds + np.repeat(self.starts, self.counts) + runs * np.arange(resamples)[:, None]
        times = np.bincount(drawn.ravel(), minlength=resamples * runs)
        return times.reshape(resamples, runs) * self.weights


def bootstrap(statistic: Callable[..., NDArray], *samples: Sample, seed: int) -> list[Estimate]:
    """Percentile intervals of a statistic: each sample's weights [R, runs] -> [R, values]."""
    generator = np.random.default_rng(seed)
    values = statistic(*(sample.weights[None] for sample in samples))[0]
    resampled = [
        statistic(*(sample.resample(generator, _CHUNK) for sample in samples))
        for _ in range(RESAMPLES // _CHUNK)
    ]
    tail = (1 - CONFIDENCE) / 2
    lows, highs = np.quantile(np.concatenate(resampled), [tail, 1 - tail], axis=0)
    return [Estimate(*map(_tidy, three)) for three in zip(values, lows, highs, strict=True)]


def _tidy(value: float) -> float:
    """Without the rounding error of the weights, which would break ties."""
    return float(f"{value:.12g}") + 0.0
