"""Intervals around measured rates and means."""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 2000


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The rates that a two-sided score test would not reject."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = successes + z**2 / 2
    radius = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low, high = (centre - radius) / (trials + z**2), (centre + radius) / (trials + z**2)
    return low if successes else 0.0, high if successes < trials else 1.0


def over_episodes(statistic: Callable[..., NDArray], *sums: NDArray, seed: int) -> dict[str, float]:
    """A function of totals, and its 95% bootstrap interval. Each of `sums` is [episodes].

    Whole episodes are resampled, since the frames of one are far from independent. A single
    episode gives no interval.
    """
    count, value = len(sums[0]), float(statistic(*(part.sum() for part in sums)))
    if count == 1:
        return {"value": value}
    draws = np.random.default_rng(seed).integers(count, size=(_RESAMPLES, count))
    low, high = np.quantile(statistic(*(part[draws].sum(axis=1) for part in sums)), [0.025, 0.975])
    return {"value": value, "low": float(low), "high": float(high)}


def mean_over_episodes(values: NDArray, episodes: NDArray, seed: int = 0) -> dict[str, float]:
    owners = np.unique(episodes, return_inverse=True)[1]
    return over_episodes(np.divide, np.bincount(owners, values), np.bincount(owners), seed=seed)


def compared(
    values: Mapping[str, NDArray], episodes: NDArray, **controls: Mapping[str, float]
) -> dict[str, Any]:
    """Each space's mean with its controls, and the paired `difference` of sparse less dense."""
    record = {
        space: mean_over_episodes(own, episodes) | {k: v[space] for k, v in controls.items()}
        for space, own in values.items()
    }
    if len(values) == 2:
        gaps = values["sparse"].astype(float) - values["dense"]
        record["difference"] = mean_over_episodes(gaps, episodes)
    return record
