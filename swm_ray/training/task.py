"""What a trained stage tells the training loop."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from swm_ray.buckets.path import AnyPath
from swm_ray.config.common import TrainingConfig
from swm_ray.config.section import Precision
from swm_ray.errors import InputError
from swm_ray.seeds import derive_seed
from swm_ray.training.objective import Workers

TINY_PRODUCT = 2**23  # multiplications

Model = TypeVar("Model", bound=nn.Module)


class TrainingTask(ABC, Generic[Model]):
    """Sent to every worker. A batch depends on the seed and the step, and on nothing else."""

    name: str
    config: TrainingConfig
    seed: int
    precision: Precision = "mixed"
    start: AnyPath | None = None  # the weights to begin with

    @abstractmethod
    def build(self) -> Model:
        """A fresh model on the CPU, with its normalisers fitted to training episodes."""

    @abstractmethod
    def objective(self, model: Model, workers: Workers) -> nn.Module:
        """A module that maps a batch to a `Loss`, and holds the model."""

    @abstractmethod
    def optimisers(self, model: Model) -> list[torch.optim.Optimizer]:
        """One or two. Each weight belongs to one of them."""

    @abstractmethod
    def batch(self, step: int, workers: Workers) -> Any:
        """This worker's rows of the global batch, as a named tuple of CPU tensors."""

    @abstractmethod
    def validate(self, model: Model, device: torch.device) -> dict[str, float]:
        """Metrics on held-out episodes."""

    def start_from(self, model: Model, weights: dict[str, Tensor]) -> None:
        """Put another run's weights into a fresh model. Its normalisers come with them."""
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"--init: its {self.name} does not fit this run's. "
                f"{str(error).splitlines()[1].strip()[:300]}"
            ) from None

    def stream(self, name: str) -> np.random.Generator:
        """Random numbers that are the same on every worker, and after a restart."""
        return np.random.default_rng(derive_seed(self.seed, self.name, name))

    @property
    def compiles(self) -> bool:
        return True

    @property
    def is_tiny(self) -> bool:
        """Whether an update's products are so small that a second thread only slows them."""
        return False

    @property
    def may_skip_weights(self) -> bool:
        """Whether a loss may leave some out, as a user's may. Looking for them takes time."""
        return any(not one.is_shipped for one in self.config.plug_ins())

    def constrain_gradients(self, model: Model) -> None:
        """Called before each update."""

    def constrain_weights(self, model: Model) -> None:
        """Called after each update, and on the average before it is used."""


def to_device(batch: Any, device: torch.device) -> Any:
    def move(part: torch.Tensor) -> torch.Tensor:
        pinned = part.pin_memory() if device.type == "cuda" else part
        return pinned.to(device, non_blocking=True)

    return type(batch)(*(None if part is None else move(part) for part in batch))
