"""Components of the kinds that `examples/` lacks. Tests copy this file, and edit the copy."""

import torch
from torch import nn

from swm_ray.protocols import Dynamics


def small_cnn(width: int = 12):
    return nn.Sequential(nn.Conv2d(3, width, 14, stride=14), nn.Tanh())


def circles(space, state, rng, turn: float = 0.3):
    heading = torch.tensor(rng.uniform(0, 6.28))
    while True:
        heading = heading + turn
        yield torch.stack([heading.cos(), heading.sin()]).numpy()


def code_size(model, step, power: int = 1):
    return step.codes.values.pow(power).mean(dim=-1)


class Offset(nn.Module):
    """Its weight moves only if the optimiser has it."""

    def __init__(self, model):
        super().__init__()
        self.value = nn.Parameter(torch.ones(()))

    def forward(self, model, window):
        return {"loss": self.value.square(), "value": self.value}


class Pooled(Dynamics):
    """Its latent is its own: the mean code."""

    def __init__(self, config, sizes):
        super().__init__(config, sizes)
        self.push = nn.Linear(config.frameskip * sizes.action, sizes.channels)
        self.unused, self.frozen = nn.Linear(3, 3), nn.Linear(3, 3).requires_grad_(False)

    def latent(self, codes):
        return codes.mean(dim=1)

    def rollout(self, state, actions):
        return state[:, None] + self.push(actions).cumsum(dim=1)


def too_short(search):
    return search.sample(1)[0, 1:]


def unreduced(predicted, goal):
    return (predicted - goal).square()


class Bare(nn.Module):
    def forward(self, predicted, goal):
        return predicted.flatten(1).sum(1)
