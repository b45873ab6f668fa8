"""Intervals that resample whole episodes, since the frames of one are far from independent."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 2000


def over_episodes(statistic: Callable[..., NDArray], *sums: NDArray, seed: int) -> dict[str, float]:
    """A function of totals, and its 95% bootstrap interval. Each of `sums` is [episodes]."""
    count = len(sums[0])
    draws = np.random.default_rng(seed).integers(count, size=(_RESAMPLES, count))
    low, high = np.quantile(statistic(*(part[draws].sum(axis=1) for part in sums)), [0.025, 0.975])
    value = statistic(*(part.sum() for part in sums))
    return {"value": float(value), "low": float(low), "high": float(high)}
