"""Sparse codes, and the TopK operator that makes them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class SparseCodes:
    """The K largest units of each patch: `indices` and `values` are [..., K]."""

    indices: Tensor
    values: Tensor
    latents: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[:-1], self.latents)

    def to_dense(self) -> Tensor:
        """[..., L], zero wherever a unit is inactive."""
        return self.values.new_zeros(self.shape).scatter(-1, self.indices.long(), self.values)


def select_top_k(activations: Tensor, top_k: int) -> SparseCodes:
    """ReLU(TopK(activations)) as indices and values: [..., L] -> [..., K]."""
    values, indices = activations.topk(top_k, dim=-1, sorted=False)
    return SparseCodes(indices, values.relu(), activations.shape[-1])


def keep_top_k(activations: Tensor, top_k: int) -> Tensor:
    """`select_top_k(...).to_dense()`, with gradients to the units that are kept.

    On a CPU, NumPy's vectorised partition finds the threshold several times faster than
    `torch.topk`. Units tied with the threshold are then all kept.
    """
    if activations.device.type != "cpu" or activations.dtype != torch.float32:
        return select_top_k(activations, top_k).to_dense()
    values = activations.detach().numpy()
    rank = values.shape[-1] - top_k
    threshold = np.partition(values, rank, axis=-1)[..., rank, None]
    kept = values >= np.maximum(threshold, np.finfo(np.float32).tiny)
    return activations * torch.from_numpy(kept.astype(np.float32))
