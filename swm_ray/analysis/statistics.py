"""Intervals around measured rates."""

import math
from statistics import NormalDist


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The rates that a two-sided score test would not reject."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = successes + z**2 / 2
    radius = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low, high = (centre - radius) / (trials + z**2), (centre + radius) / (trials + z**2)
    return low if successes else 0.0, high if successes < trials else 1.0
