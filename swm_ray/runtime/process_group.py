"""Workers that split a batch through `torch.distributed`."""

from typing import Any

import torch
from torch import Tensor, distributed

from swm_ray.objective import Workers


class _Sum(torch.autograd.Function):
    """Every worker uses the sum, so each part's gradient is the sum of all of theirs."""

    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        total = part.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


class ProcessGroup(Workers):
    """The workers of `torch.distributed`."""

    def __init__(self) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()

    def total(self, part: Tensor) -> Tensor:
        return _Sum.apply(part)
