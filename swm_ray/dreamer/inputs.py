"""What the networks take in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from swm_ray.training.objective import Workers


@dataclass(frozen=True)
class AgentSizes:
    """What the environment decides about the networks."""

    image: tuple[int, int, int] | None  # height, width, channels
    vector: int  # 0 if there is none
    action: int
    discrete: bool


class Observations(NamedTuple):
    image: Tensor | None  # uint8 [..., height, width, channels]
    vector: Tensor | None  # [..., width]

    def steps(self, which: slice) -> "Observations":
        return Observations(*(None if part is None else part[:, which] for part in self))


class Sequences(NamedTuple):
    """Replayed steps. An action and its reward belong to the observation that they led to."""

    image: Tensor | None
    vector: Tensor | None
    action: Tensor  # [B, T, A]: one-hot, or within [-1, 1]
    reward: Tensor  # [B, T]
    first: Tensor  # bool [B, T]
    terminal: Tensor  # bool [B, T]. A time-out is not terminal
    number: Tensor | None = None  # [B, T]: each step's own, counting up along its stream

    @property
    def observations(self) -> Observations:
        return Observations(self.image, self.vector)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Sequences":
        return Sequences._make(None if part is None else change(part) for part in self)


class DreamerStep(NamedTuple):
    """What an auxiliary loss is given: this worker's rows of one update's batch."""

    batch: Sequences
    embeddings: Tensor  # the encoder's: [B, T, model.world.encoder.width]
    features: Tensor  # h and z, joined: [B, T, model.world.rssm.features]
    workers: Workers  # for sums over the whole batch
    size: int  # its sequences
