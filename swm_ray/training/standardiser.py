"""Values in units of the training data's spread."""

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    """A mean and a spread that are stored with the weights."""

    def __init__(self, mean_shape: tuple[int, ...], spread_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("mean", torch.zeros(mean_shape))
        self.register_buffer("spread", torch.ones(spread_shape))

    def set(self, mean: Tensor, spread: Tensor) -> None:
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-8, spread, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def restore(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.mean, values, self.spread)
