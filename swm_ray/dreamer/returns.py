"""Imagined returns, and their scale (Eq. 7)."""

import torch
from torch import Tensor, nn


def lambda_returns(rewards: Tensor, values: Tensor, discounts: Tensor, mix: float) -> Tensor:
    """R_t = r_{t+1} + d_{t+1} ((1 - λ) v_{t+1} + λ R_{t+1}), with R_H = v_H.

    Each argument is [H, N], for the states after the first. Returns are of those before the last.
    """
    immediate, carried = rewards + discounts * values * (1 - mix), discounts * mix
    returns = [values[-1]]
    for now, share in zip(immediate.unbind()[::-1], carried.unbind()[::-1], strict=True):
        returns.append(torch.addcmul(now, share, returns[-1]))
    return torch.stack(returns[:0:-1])


class ReturnScale(nn.Module):
    """max(1, S): large returns are scaled down, and the noise of small ones is never scaled up."""

    def __init__(self, decay: float) -> None:
        super().__init__()
        self.decay = decay
        self.range: Tensor
        self.register_buffer("range", torch.zeros(2))

    def forward(self, returns: Tensor) -> Tensor:
        values = returns.detach().flatten()
        self.range.lerp_(
            torch.stack([values.quantile(0.05), values.quantile(0.95)]), 1 - self.decay
        )
        return (self.range[1] - self.range[0]).clamp_min(1.0)
