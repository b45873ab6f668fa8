"""Symlog, two-hot regression, and the distributions of latents and actions. All in float32."""

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

SYMLOG_LIMIT = 20.0


def symlog(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    """The inverse of symlog, with a slope of 1 at zero too."""
    return torch.where(values >= 0, values.expm1(), -(-values).expm1())


def two_hot_mean(logits: Tensor) -> Tensor:
    """The symexp of the expected bin: [..., bins] -> [...]."""
    bins = torch.linspace(-SYMLOG_LIMIT, SYMLOG_LIMIT, logits.shape[-1], device=logits.device)
    return symexp((logits.float().softmax(dim=-1) * bins).sum(dim=-1))


def two_hot_loss(log_probabilities: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy with the two bins around symlog(target): [..., bins], [...] -> [...]."""
    last = log_probabilities.shape[-1] - 1
    place = (symlog(target.detach()) / SYMLOG_LIMIT + 1).clamp(0, 2) * (last / 2)
    below = place.nan_to_num().floor().clamp(max=last - 1)
    index = below.long()
    lower, upper = log_probabilities.gather(-1, torch.stack([index, index + 1], -1)).unbind(-1)
    return -torch.lerp(lower, upper, place - below)


def unimix(logits: Tensor, share: float) -> Tensor:
    """Probabilities that are uniform by `share`, so that no class is ever impossible."""
    return logits.float().softmax(dim=-1) * (1 - share) + share / logits.shape[-1]


def categorical_kl(first: Tensor, second: Tensor) -> Tensor:
    """KL[first || second], summed over the variables: [..., latents, classes] -> [...]."""
    return (first * (first.log() - second.log())).sum(dim=(-2, -1))


class Categorical(NamedTuple):
    """One-hot values, whose gradient passes straight through to the probabilities."""

    probabilities: Tensor

    def sample(self, generator: Generator | None = None) -> Tensor:
        totals = self.probabilities.detach().cumsum(dim=-1)
        draw = torch.rand(*totals.shape[:-1], 1, generator=generator, device=totals.device)
        index = torch.searchsorted(totals, draw, right=True)
        return self._one_hot(index.clamp_max(totals.shape[-1] - 1))  # totals may round below 1

    def mode(self) -> Tensor:
        return self._one_hot(self.probabilities.argmax(dim=-1, keepdim=True))

    def log_probability(self, one_hot: Tensor) -> Tensor:
        return (self.probabilities * one_hot).sum(dim=-1).log()

    def entropy(self) -> Tensor:
        return -(self.probabilities * self.probabilities.log()).sum(dim=-1)

    def _one_hot(self, index: Tensor) -> Tensor:
        soft = self.probabilities
        hard = torch.zeros_like(soft).scatter_(-1, index, 1.0)
        return hard + (soft - soft.detach()) if soft.requires_grad else hard


class Normal(NamedTuple):
    """Independent dimensions, with reparameterised samples."""

    mean: Tensor
    spread: Tensor

    def sample(self, generator: Generator | None = None) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=generator, device=self.mean.device)
        return self.mean + self.spread * noise

    def mode(self) -> Tensor:
        return self.mean

    def log_probability(self, values: Tensor) -> Tensor:
        squares = ((values - self.mean) / self.spread).square()
        return -(squares / 2 + self.spread.log() + math.log(2 * math.pi) / 2).sum(dim=-1)

    def entropy(self) -> Tensor:
        return (self.spread.log() + (1 + math.log(2 * math.pi)) / 2).sum(dim=-1)
