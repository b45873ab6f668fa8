"""Intervals around measured rates and means."""

import math
from collections.abc import Mapping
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


def mean_over_episodes(values: NDArray, episodes: NDArray) -> dict[str, float]:
    """The mean `value`, with a 95% bootstrap interval that keeps each episode's values together.

    A single episode gives no interval.
    """
    _, groups, counts = np.unique(episodes, return_inverse=True, return_counts=True)
    estimate = {"value": float(np.mean(values))}
    if len(counts) > 1:
        draws = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
        means = np.bincount(groups, values)[draws].sum(axis=1) / counts[draws].sum(axis=1)
        estimate["low"], estimate["high"] = np.quantile(means, [0.025, 0.975]).tolist()
    return estimate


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
