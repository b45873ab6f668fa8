"""The transposed gather behind sparse weight gradients on a CPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def sum_by_unit(indices: Tensor, values: Tensor, rows: Tensor, units: int) -> Tensor:
    """Z^T @ rows: [B, D] -> [units, D]. Z holds `values` at `indices` [B, K]."""
    narrow = indices.numpy().ravel().astype(np.min_scalar_type(units))  # NumPy sorts these by radix
    order = torch.from_numpy(np.argsort(narrow, kind="stable"))
    counts = torch.bincount(indices.flatten(), minlength=units)
    return functional.embedding_bag(
        order // indices.shape[1],
        rows.detach().contiguous(),
        offsets=counts.cumsum(dim=0) - counts,
        per_sample_weights=values.detach().take(order),
        mode="sum",
    )
