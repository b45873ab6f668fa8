"""What the objectives have in common: their result, and their view of a shared batch."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.errors import InputError


class Loss(NamedTuple):
    """This worker's part of the global batch's loss and metrics. The parts add up to the whole."""

    value: Tensor
    metrics: dict[str, Tensor]


# A loss is a number, or one for each sample. A mapping holds it as "loss", beside metrics.
Losses = Tensor | Mapping[str, Tensor] | Loss


def as_loss(key: str, given: Losses, share: float) -> Loss:
    """`share` is this worker's of the global batch. A `Loss` has allowed for that already."""
    if isinstance(given, Loss):
        return given
    named = given if isinstance(given, Mapping) else {"loss": given}
    if not isinstance(named.get("loss"), Tensor):
        raise InputError(f"{key}: its loss must be a tensor, or a mapping with one under 'loss'")
    parts = {name: share * torch.as_tensor(one).float().mean() for name, one in named.items()}
    loss = parts.pop("loss")
    return Loss(loss, {name: part.detach().to(loss.device) for name, part in parts.items()})


def all_finite(model: nn.Module) -> bool:
    return bool(torch.stack([weight.isfinite().all() for weight in model.parameters()]).all())


class Workers:
    """The workers that split one global batch. This base is a single worker."""

    rank = 0
    count = 1

    def rows(self, batch: int) -> slice:
        """This worker's rows of a global batch."""
        return slice(batch * self.rank // self.count, batch * (self.rank + 1) // self.count)

    def total(self, part: Tensor) -> Tensor:
        """The sum of every worker's tensor, with gradients flowing back to each."""
        return part

    def gather(self, part: Tensor, batch: int) -> Tensor:
        """The whole global batch, from each worker's rows of it."""
        if self.count == 1:
            return part
        whole = part.new_zeros(batch, *part.shape[1:])
        whole[self.rows(batch)] = part
        return self.total(whole)
