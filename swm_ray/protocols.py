"""All that can be plugged in from a file of your own, as `module:name`.

A component's further parameters are its options, which are checked like any other key.
Shapes: N candidates, S environment steps, H model steps, A action width, B batch.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from swm_ray.config.common import RuntimeConfig, TrainingConfig
from swm_ray.config.data import DataConfig
from swm_ray.config.run import EvalConfig, RunConfig
from swm_ray.config.section import Section
from swm_ray.dreamer.inputs import DreamerStep
from swm_ray.engine.collect import COLLECT, collected, held_out
from swm_ray.engine.context import Context
from swm_ray.engine.method import Method, Stage
from swm_ray.evaluation.stage import returns_stage
from swm_ray.planning.search import Search
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes, History, Window
from swm_ray.swm.sae_losses import SaeStep
from swm_ray.training.objective import Loss, Losses
from swm_ray.training.task import TrainingTask
from swm_ray.training.tensors import load_weights

# fmt: off
__all__ = [  # noqa: RUF022
    "Planner", "Proposal", "Search", "Cost",
    "Dynamics", "DynamicsSizes", "History", "Window",  # `dynamics.model` inherits from the first
    "Encoder", "Collector", "Policy", "Agent",
    "AuxiliaryLoss", "SaeStep", "DreamerStep",
    # A whole method: its settings, its stages, and the training that one of them may start.
    "Method", "RunConfig", "Section", "DataConfig", "TrainingConfig", "EvalConfig", "RuntimeConfig",
    "Stage", "Context", "COLLECT", "collected", "held_out", "returns_stage",
    "TrainingTask", "Loss", "load_weights",
]
# fmt: on


class Planner(Protocol):
    """`planner.name` or `planner.mpc.inner`."""

    def __call__(self, search: Search, /) -> Tensor:
        """The plan [S, A]. `search.sample` draws candidates, and `search.costs` scores them."""


class Proposal(Protocol):
    """`planner.proposal`."""

    def __call__(self, search: Search, /) -> Tensor | None:
        """Actions [S, A] that the planner starts from. None keeps `search.start`."""


class Cost(Protocol):
    """`planner.cost`. A class is built for each plan, as `Class(model)`, and then called."""

    def __call__(self, predicted: Tensor, goal: Tensor, /) -> Tensor:
        """Latents [N, H, ...] and the goal's [...] -> [N]. Lower is better."""


class Encoder(Protocol):
    """`backbone.name`: whatever builds a torch module. That module is frozen."""

    def __call__(self, images: Tensor, /) -> Tensor:
        """Normalised [B, 3, size, size] -> [B, patches, D], [B, D, rows, columns] or [B, D]."""


class Collector(Protocol):
    """`data.collector`, `rounds.collector` or `eval.collector`.

    It may also have any of these parameters. The last two are None outside a round.
      observation(): what the environment shows now, as `policy.act` takes it
      model: the round's model, like what `swm_ray.load` returns
      interest(paths): how rare the changes along latents [N, 1 + model steps, width] are: [N]
    """

    def __call__(
        self, space: Space, state: Callable[[], np.ndarray], rng: np.random.Generator, /
    ) -> Iterator[Any]:
        """Yield one episode's actions. `state()` is the environment's true state."""


class AuxiliaryLoss(Protocol):
    """`sae.losses`, `dynamics.losses` or Dreamer's `model.losses`.

    A class is built once, as `Class(model)`. If it is a torch module, its weights train too.
    If it has `after_update(model)`, that is called after each update.
    """

    def __call__(self, model: Any, step: SaeStep | Window | DreamerStep, /) -> Losses:
        """A tensor whose mean is minimised, or a mapping with that as "loss" beside metrics."""


class Policy(Protocol):
    """What `model.policy()` returns."""

    def reset(self, goal: Any, seed: int = 0) -> None: ...

    def act(self, observation: Any) -> Any: ...


class Agent(Protocol):
    """What `Method.load` returns, where `returns_stage` is to evaluate it."""

    @property
    def device(self) -> torch.device: ...

    def reset(self, seed: int | None = None) -> None: ...

    def act(self, observation: Any) -> Any: ...
