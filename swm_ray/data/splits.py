"""Which episodes train a model, and which frames and windows those hold."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError

Numbers = NDArray[np.int64]


class Split(NamedTuple):
    """What decides an episode's side, apart from its number."""

    twins: Sequence[tuple[int, int]] = ()  # an episode, and the first that equals it
    validation: Sequence[int] = ()  # those that their source keeps from training

    @classmethod
    def of(cls, digests: Sequence[Hashable], validation: Sequence[int] = ()) -> "Split":
        firsts: dict[Hashable, int] = {}
        pairs = ((number, firsts.setdefault(one, number)) for number, one in enumerate(digests))
        twins = [(number, first) for number, first in pairs if first != number]
        return cls(twins, [number for number in validation if number < len(digests)])

    def held_out(self, episodes: int, share: float) -> NDArray[np.bool_]:
        """The source's own choice, or else evenly spaced episodes. Twins count as one."""
        firsts = np.arange(episodes)
        for number, first in self.twins:
            firsts[number] = first
        distinct, ranks = np.unique(firsts, return_inverse=True)
        if self.validation:
            held = np.isin(ranks, ranks[list(self.validation)])
        else:
            ratio = Fraction(share).limit_denominator(10**9)
            so_far = np.arange(len(distinct) + 1) * ratio.numerator // ratio.denominator
            so_far[-1] = max(so_far[-1], 1)
            held = (np.diff(so_far) > 0)[ranks]
        if held.all():
            cause = "is, or equals, a validation episode" if self.validation else "is the same"
            raise InputError(
                f"every one of the {episodes} episodes {cause}, so none is left to train on. "
                "Raise data.episodes, or gather episodes that differ"
            )
        return held


def recordings(episodes: Sequence[Sequence[int]]) -> list[int]:
    """From ids of frames, a label that the copies of one recording share.

    A copy's numbers may be rounded, and it may have lost up to half of its frames at one end.
    """
    labels = list(range(len(episodes)))

    def root(number: int) -> int:
        while labels[number] != number:
            number = labels[number]
        return number

    for step in (1, -1):
        beginnings = [[*accumulate(one[::step], lambda *pair: hash(pair))] for one in episodes]
        whole = {hashes[-1]: number for number, hashes in enumerate(beginnings)}
        for number, hashes in enumerate(beginnings):
            for other in map(whole.get, hashes[(len(hashes) - 1) // 2 :]):
                if other is not None:
                    labels[root(number)] = root(other)
    return [*map(root, range(len(episodes)))]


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
