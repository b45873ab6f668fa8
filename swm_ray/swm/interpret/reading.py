"""Which units each number of the compact latent reads."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def contributions(
    compress: Callable[[Tensor], Tensor], batches: Iterable[Tensor], mean: Tensor
) -> tuple[Tensor, Tensor]:
    """The latents [N, width] of frames [N, P, C], and each unit's share in each number: [C, width].

    A unit's part in a frame is the number's gradient times the unit's departure from its `mean`,
    summed over the patches. Its share is the mean size of that, over the sum for all units.
    """
    latents, sizes = [], []
    for visual in batches:
        with torch.enable_grad():
            own = compress(leaf := visual.detach().requires_grad_())
            slopes = (
                torch.autograd.grad(one, leaf, retain_graph=True)[0] for one in own.sum(dim=0)
            )
            parts = [(slope * (visual - mean)).sum(dim=1).abs().sum(dim=0) for slope in slopes]
        latents.append(own.detach())
        sizes.append(torch.stack(parts, dim=1).detach())
    total = torch.stack(sizes).sum(dim=0)
    return torch.cat(latents), total / total.sum(dim=0).clamp_min(1e-30)


def units_for_half(shares: Tensor) -> Tensor:
    """The fewest units that make up half of each number: [C, width] -> [width]."""
    return (shares.sort(dim=0, descending=True)[0].cumsum(dim=0) < 0.5).sum(dim=0) + 1
