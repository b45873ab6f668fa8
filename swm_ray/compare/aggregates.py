"""The statistics of Agarwal et al. (2021), for any number of seeds on each task.

Each takes weights on the runs, [R, runs], that sum to 1, and gives one value for each of the R.
"""

import numpy as np
from numpy.typing import NDArray

from swm_ray.compare.bootstrap import Sample


def mean(sample: Sample, weights: NDArray) -> NDArray:
    """The mean over tasks of each task's mean."""
    return weights @ sample.scores


def median(sample: Sample, weights: NDArray) -> NDArray:
    """The median over tasks of each task's mean."""
    shares = np.add.reduceat(weights * sample.scores, sample.starts, axis=1)
    return np.median(shares, axis=1) * len(sample.tasks)


def interquartile_mean(sample: Sample, weights: NDArray) -> NDArray:
    """The mean of all runs, less a quarter at each end. The quarter is rounded down to runs."""
    order, runs = np.argsort(sample.scores), len(sample.scores)
    cut = (runs // 4) / runs
    edges = np.clip(np.cumsum(weights[:, order], axis=1), cut, 1 - cut)
    kept = np.diff(edges, axis=1, prepend=cut)
    kept[kept < 1e-12] = 0  # else rounding lets a sliver of a huge outlier in
    return kept @ sample.scores[order] / (1 - 2 * cut)


def optimality_gap(sample: Sample, weights: NDArray, lower_is_better: bool = False) -> NDArray:
    """How far a run falls short of 1 on average, or where lower is better, lies above 0."""
    return weights @ np.maximum(sample.scores if lower_is_better else 1 - sample.scores, 0)


def profile(sample: Sample, weights: NDArray, thresholds: NDArray) -> NDArray:
    """The share of runs that score above each threshold, [R, thresholds]."""
    return weights @ (sample.scores[:, None] > thresholds)


class Improvement:
    """The chance that a run of `first` outscores one of `second` on a task. Ties count half."""

    def __init__(self, first: Sample, second: Sample) -> None:
        pairs = list(zip(second.starts, second.tasks, first.tasks, strict=True))
        self._below = np.concatenate([at + np.searchsorted(b, a, "left") for at, b, a in pairs])
        self._level = np.concatenate([at + np.searchsorted(b, a, "right") for at, b, a in pairs])
        self._start = np.repeat(second.starts, first.counts)
        self._tasks = len(pairs)

    def __call__(self, first_weights: NDArray, second_weights: NDArray) -> NDArray:
        before = np.pad(np.cumsum(second_weights, axis=1), ((0, 0), (1, 0)))
        beaten = (before[:, self._below] + before[:, self._level]) / 2 - before[:, self._start]
        return np.clip(self._tasks * (first_weights * beaten).sum(axis=1, keepdims=True), 0, 1)
