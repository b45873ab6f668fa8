"""Imagined returns, and their scale (Eq. 7)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.dreamer.inputs import Sequences


def lambda_returns(
    rewards: Tensor, values: Tensor, discounts: Tensor, mix: Tensor | float
) -> Tensor:
    """R_t = r_{t+1} + d_{t+1} ((1 - λ) v_{t+1} + λ R_{t+1}), with R_H = v_H.

    Each argument is [H, N], for the states after the first. Returns are of those before the last.
    """
    immediate, carried = rewards + discounts * values * (1 - mix), discounts * mix
    returns = [values[-1]]
    for now, share in zip(immediate.unbind()[::-1], carried.unbind()[::-1], strict=True):
        returns.append(torch.addcmul(now, share, returns[-1]))
    return torch.stack(returns[:0:-1])


def replayed_returns(
    batch: Sequences, values: Tensor, discount: float, mix: float
) -> tuple[Tensor, Tensor]:
    """λ-returns of the real rewards, from the values [B, T] of the steps, and which of them count.

    Both are [B, T - 1]. A return stops, at the value there, where its episode or its rewards do.
    """
    rewards = batch.reward[:, 1:]
    counted = ~(batch.first[:, 1:] | rewards.isnan())
    goes_on = functional.pad(counted[:, 1:], (0, 1))
    parts = (rewards.nan_to_num(), values[:, 1:], discount * ~batch.terminal[:, 1:], mix * goes_on)
    return lambda_returns(*(part.T for part in parts)).T, counted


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
