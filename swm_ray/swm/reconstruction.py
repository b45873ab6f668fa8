"""How well an SAE reconstructs tokens, from sums that add up across batches and shards."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.sae import SparseAutoencoder


class ReconstructionSums(NamedTuple):
    scalars: NDArray[np.float64]  # frames, squared tokens, squared errors
    tokens: NDArray[np.float64]  # [P, D]
    firings: NDArray[np.float64]  # [L]

    @classmethod
    def of(cls, sae: SparseAutoencoder, tokens: Tensor, codes: SparseCodes) -> Self:
        """From tokens [N, P, D] and their codes. N may be zero."""
        dense = codes.to_dense()
        misses = sae.decode(dense) - tokens
        if tokens.is_mps:  # which has no float64
            dense, misses, tokens = dense.cpu(), misses.cpu(), tokens.cpu()
        exact, errors = tokens.double(), misses.double().square().sum()
        scalars = np.array([len(tokens), exact.square().sum().item(), errors.item()])
        firings = (dense > 0).sum(dim=(0, 1), dtype=torch.float64)
        return cls(scalars, exact.sum(dim=0).cpu().numpy(), firings.cpu().numpy())

    def plus(self, other: Self) -> Self:
        return type(self)(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def metrics(self) -> dict[str, float]:
        """Variance between patch positions is easy to explain, so that within them is given too."""
        frames, squares, errors = self.scalars
        count = frames * len(self.tokens)
        overall = squares - np.square(self.tokens.sum(axis=0)).sum() / count
        within = squares - np.square(self.tokens).sum() / frames
        floor = 1e-12 * max(squares, 1e-12)
        return {
            "explained_variance": float(1 - errors / max(overall, floor)),
            "explained_variance_within_patch": float(1 - errors / max(within, floor)),
            "dead_fraction": float(np.mean(self.firings == 0)),
            "active_units": float(self.firings.sum() / count),
        }
