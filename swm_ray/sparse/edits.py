"""Interventions on a model's units."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from swm_ray.errors import InputError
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

    def including(self, asked: Mapping[Any, Any], signed: bool) -> "Edit":
        """With a user's further units, each at one value in every patch."""
        if not isinstance(asked, Mapping):
            raise InputError("with_units needs a mapping from units to values, such as {17: 0.0}")
        held, values, lowest = self.held.clone(), self.values.clone(), -math.inf if signed else 0
        for pair in asked.items():
            unit, value = (x.item() if getattr(x, "ndim", 1) == 0 else x for x in pair)
            if not (isinstance(unit, int) and 0 <= unit < len(held)):
                raise InputError(f"{unit!r} is no unit. They go from 0 to {len(held) - 1}")
            if not (isinstance(value, int | float) and math.isfinite(value) and value >= lowest):
                need = "a finite number" + ("" if signed else " from 0 up, as a code's are")
                raise InputError(f"unit {unit} cannot hold {value!r}. Give {need}")
            held[unit], values[:, unit] = True, value
        return Edit(held, values)
