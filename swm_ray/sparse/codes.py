"""Sparse codes, and the TopK operator that makes them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHED_VALUES = 2**16  # that are searched at once, so that they stay in a core's own cache


@dataclass(frozen=True)
class SparseCodes:
    """The K largest units of each patch: `indices` and `values` are [..., K]."""

    indices: Tensor
    values: Tensor
    latents: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[:-1], self.latents)

    def __getitem__(self, leading: Any) -> Self:
        """Index the dimensions before the units'."""
        return replace(self, indices=self.indices[leading], values=self.values[leading])

    def to_dense(self) -> Tensor:
        """[..., L], zero wherever a unit is inactive."""
        return self.values.new_zeros(self.shape).scatter_(-1, self.indices.long(), self.values)

    def pick(self, dense: Tensor) -> Tensor:
        """What `dense` holds at the active units: [..., L] -> [..., K]. It may broadcast."""
        return dense.expand(self.shape).gather(-1, self.indices.long())


Visual = Tensor | SparseCodes


def as_dense(visual: Visual) -> Tensor:
    return visual.to_dense() if isinstance(visual, SparseCodes) else visual


def in_cpu_floats(values: Tensor) -> bool:
    """Where selecting and gathering beat dense arithmetic. A GPU's tensor cores prefer that,
    and `torch.export` can follow nothing else.
    """
    exact = not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
    return exact and values.is_cpu and values.dtype == torch.float32


def select_top_k(activations: Tensor, top_k: int) -> SparseCodes:
    """ReLU(TopK(activations)) as indices and values: [..., L] -> [..., K]."""
    latents = activations.shape[-1]
    if in_cpu_floats(activations) and top_k < latents:
        rows = activations.detach().reshape(-1, latents).numpy()
        indices = torch.from_numpy(_largest(rows, top_k)).view(*activations.shape[:-1], top_k)
        values = activations.gather(-1, indices)
    else:
        values, indices = activations.topk(top_k, dim=-1, sorted=False)
    return SparseCodes(indices, values.relu(), latents)


def keep_top_k(activations: Tensor, top_k: int) -> Tensor:
    """ReLU(TopK(activations)) in place among zeros: [..., L] -> [..., L]."""
    return select_top_k(activations, top_k).to_dense()


def _largest(rows: NDArray[np.float32], count: int) -> NDArray[np.int64]:
    """Indices that include each row's `count` largest positive values, far faster than `topk`.

    Positive floats sort as their bits do. Each unit's index replaces its value's last bits, so
    one vectorised partition of integers moves both. Where those bits would have decided a place,
    the row is searched again.
    """
    latents = rows.shape[1]
    rank, low = latents - count, (1 << latents.bit_length()) - 1
    units, size = np.arange(latents, dtype=np.int32), max(1, _CACHED_VALUES // latents)
    indices, unsure = np.empty((len(rows), count), np.int64), np.empty(len(rows), np.bool_)
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        keys = rows[part].view(np.int32) & ~low
        keys |= units
        keys.partition(rank, axis=1)
        indices[part] = keys[:, rank:] & low
        runner_up = keys[:, :rank].max(axis=1)
        unsure[part] = (runner_up >= 0) & (runner_up | low >= keys[:, rank])
    indices[unsure] = np.argpartition(rows[unsure], rank, axis=1)[:, rank:]
    return indices
