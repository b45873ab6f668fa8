"""Which episodes train a model, and which frames and windows those hold."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError

Numbers = NDArray[np.int64]

_FINENESS = 10**6


class Split(NamedTuple):
    """What decides an episode's side, apart from its number."""

    twins: Sequence[tuple[int, int]] = ()  # an episode, and the first that equals it
    validation: Sequence[int] = ()  # those that their source keeps from training
    origins: Sequence[int] = ()  # the data set of each episode, if there are several

    @classmethod
    def of(cls, digests: Sequence[Hashable], validation: Sequence[int] = ()) -> "Split":
        firsts: dict[Hashable, int] = {}
        pairs = ((number, firsts.setdefault(one, number)) for number, one in enumerate(digests))
        twins = [(number, first) for number, first in pairs if first != number]
        return cls(twins, [number for number in validation if number < len(digests)])

    def held_out(self, episodes: int, share: float) -> NDArray[np.bool_]:
        """In each set, the source's own choice, or else evenly spaced ones. Twins count as one."""
        firsts, origins = np.arange(episodes), np.array(self.origins or [0] * episodes)
        for number, first in self.twins:
            firsts[number] = first
        ratio, chosen = Fraction(share).limit_denominator(10**9), []
        for origin in np.unique(origins):
            if marked := [number for number in self.validation if origins[number] == origin]:
                chosen.append(firsts[marked])
                continue
            distinct = np.unique(firsts[origins == origin])
            so_far = np.arange(len(distinct) + 1) * ratio.numerator // ratio.denominator
            so_far[-1] = max(so_far[-1], 1)
            chosen.append(distinct[np.diff(so_far) > 0])
        held = np.isin(firsts, np.concatenate(chosen))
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


class Shares(NamedTuple):
    """How often each data set is drawn from."""

    origins: Numbers  # of each episode
    weights: Sequence[float]

    def repeats(self, episodes: Numbers, windows: Numbers) -> Numbers:
        """How often to list each episode's windows, so that the sets' totals are as the weights."""
        origins = self.origins[episodes]
        each = np.take(self.weights, origins) / np.bincount(origins, windows)[origins]
        return np.ceil(_FINENESS * each / each.max()).astype(np.int64)


class WindowIndex(NamedTuple):
    """Every run of `span` consecutive frames in some episodes, without a list of them."""

    first_frames: Numbers  # of each episode
    episodes: Numbers
    counts: Numbers  # its windows
    ends: Numbers  # windows in each episode and all before it, as often as each is repeated

    @classmethod
    def of(
        cls, lengths: Numbers, chosen: NDArray[np.bool_], span: int, shares: "Shares | None" = None
    ) -> "WindowIndex":
        episodes = np.flatnonzero(chosen & (lengths >= span))
        first_frames, counts = (
            (np.cumsum(lengths) - lengths)[episodes],
            lengths[episodes] - span + 1,
        )
        repeats = shares.repeats(episodes, counts) if shares and len(episodes) else 1
        return cls(first_frames, episodes, counts, np.cumsum(counts * repeats))

    @property
    def total(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    def locate(self, windows: Numbers) -> tuple[Numbers, Numbers]:
        """Each window's episode, and the number of its first frame in the whole store."""
        place = np.searchsorted(self.ends, windows, side="right")
        before = np.where(place > 0, self.ends[place - 1], 0)
        return self.episodes[place], self.first_frames[place] + (windows - before) % self.counts[
            place
        ]

    def sample(self, count: int | None, seed: int) -> Numbers:
        """First frames of distinct windows. A smaller count gives the start of a larger one."""
        return self.locate(np.random.default_rng(seed).permutation(self.total)[:count])[1]
