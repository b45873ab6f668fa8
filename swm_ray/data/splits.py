"""Which episodes train a model, and which frames and windows those hold."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def held_out(episodes: range, share: float) -> NDArray[np.bool_]:
    """Evenly spaced episodes. The rule reads the index alone, so more data moves none across."""
    ratio = Fraction(share).limit_denominator(10**9)
    so_far = np.arange(episodes.start, episodes.stop + 1) * ratio.numerator // ratio.denominator
    return np.diff(so_far) > 0


class WindowIndex(NamedTuple):
    """Every run of `span` consecutive frames in some episodes, without a list of them."""

    first_frames: Numbers  # of each episode
    episodes: Numbers
    ends: Numbers  # windows in each episode and all before it

    @classmethod
    def of(cls, lengths: Numbers, chosen: NDArray[np.bool_], span: int) -> "WindowIndex":
        episodes = np.flatnonzero(chosen & (lengths >= span))
        first_frames = (np.cumsum(lengths) - lengths)[episodes]
        return cls(first_frames, episodes, np.cumsum(lengths[episodes] - span + 1))

    @property
    def total(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    def locate(self, windows: Numbers) -> tuple[Numbers, Numbers]:
        """Each window's episode, and the number of its first frame in the whole store."""
        place = np.searchsorted(self.ends, windows, side="right")
        before = np.where(place > 0, self.ends[place - 1], 0)
        return self.episodes[place], self.first_frames[place] + windows - before

    def sample(self, count: int | None, seed: int) -> Numbers:
        """First frames of distinct windows. A smaller count gives the start of a larger one."""
        return self.locate(np.random.default_rng(seed).permutation(self.total)[:count])[1]
