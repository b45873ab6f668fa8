"""Interventions on a model's units."""

from typing import NamedTuple

import torch
from torch import Tensor

from swm_ray.sparse.codes import Visual, as_dense


class Edit(NamedTuple):
    """Holds some units at fixed values, in every frame."""

    held: Tensor  # bool [C]
    values: Tensor  # [P, C]

    def __call__(self, visual: Visual) -> Tensor:
        return torch.where(self.held, self.values, as_dense(visual))

    @classmethod
    def of(cls, units: Tensor, values: Tensor) -> "Edit":
        """The numbered units take their entries of `values` [P, C]."""
        held = torch.zeros_like(values[0], dtype=torch.bool)
        return cls(held.index_fill_(0, units.to(held.device), True), values)
