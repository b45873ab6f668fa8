"""How much of a unit's variance a variable explains."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

BINS = 8
MOST_STATE_ENTRIES = 16


def state_bins(states: NDArray) -> NDArray[np.int64]:
    """Octiles of each entry, alike for all patches: [N, V] -> [N, 1, V]."""
    states = states[:, :MOST_STATE_ENTRIES]
    edges = np.quantile(states, np.arange(1, BINS) / BINS, axis=0)
    return (states[:, None] > edges).sum(axis=1)[:, None]


def cover_bins(covers: NDArray) -> NDArray[np.int64]:
    """Whether an object is absent from a patch, or in it a little or much: [N, P, V]."""
    middles = [np.median(own[own > 0]) if own.any() else 0 for own in covers.T]
    return (covers > 0).astype(np.int64) + (covers > np.array(middles))


class Tuning(NamedTuple):
    explained: Tensor  # [V, C]
    variance: Tensor  # [C], within patch positions

    @property
    def selectivity(self) -> Tensor:
        """What the best variable explains, less what the second best does: [C]."""
        best, second = functional.pad(self.explained, (0, 0, 0, 1)).topk(2, dim=0).values
        return best - second


def tuning(batches: Iterable[tuple[Tensor, Tensor]], count: int = BINS) -> Tuning:
    """The correlation ratio, from activations [N, P, C] and bins [N, P or 1, V].

    Each patch position has its own mean for each bin, so a unit that merely marks a position
    explains nothing, and one that follows a variable in any way at all does.
    """
    totals: list[Tensor] = []
    for activations, bins in batches:
        if not totals:  # any constant will do, and one near the mean keeps the sums precise
            origin = activations[:1]
        centred = activations - origin
        members = (
            functional.one_hot(bins, count).flatten(2).to(centred).expand(-1, centred.shape[1], -1)
        )
        parts = (
            members.sum(dim=0)[..., None],
            torch.einsum("npb,npc->pbc", members, centred),
            centred.square().sum(dim=(0, 1)),
        )
        totals = [*map(torch.add, totals, parts)] if totals else [part.double() for part in parts]
    counts, sums = (total.unflatten(1, (-1, count)) for total in totals[:2])
    frames = counts[0, 0].sum()
    of_mean = sums[:, 0].sum(dim=1).square().sum(dim=0) / frames
    between = (sums.square() / counts.clamp_min(1)).sum(dim=(0, 2)) - of_mean
    within = (totals[2] - of_mean).clamp_min(0)
    explained = torch.where(within > 0, between / within, 0).clamp(0, 1)
    return Tuning(explained.float(), (within / (frames * len(sums))).float())
