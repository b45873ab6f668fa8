"""One update of every network, by the fastest means that the device has."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor

from swm_ray.dreamer.compiling import Compiled
from swm_ray.dreamer.graphs import Graphed, Step
from swm_ray.dreamer.inputs import Sequences
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.settings import DreamerRuntimeConfig
from swm_ray.training.objective import Loss, Workers


class Update:
    def __init__(
        self,
        objective: Callable[[Sequences], Loss],
        optimisers: Optimisers,
        workers: Workers,
        runtime: DreamerRuntimeConfig,
    ) -> None:
        self._objective, self._optimisers, self._workers = objective, optimisers, workers
        on_gpu = optimisers.model.device.type == "cuda"
        if on_gpu:
            torch.set_float32_matmul_precision("high")
        compiles = on_gpu and runtime.compile
        self._compiled = Compiled(optimisers.model).in_place if compiles else nullcontext
        self._graphed = on_gpu and runtime.cuda_graph and workers.count == 1
        self.restart()

    def __call__(self, batch: Sequences) -> dict[str, Tensor]:
        """The metrics from before the update. They stay on the device."""
        with self._compiled():
            return self._step(batch)

    def restart(self) -> None:
        """Loading an optimiser's state replaces tensors that a graph would go on writing to."""
        self._step: Step = Graphed(self.eager) if self._graphed else self.eager

    def eager(self, batch: Sequences) -> dict[str, Tensor]:
        loss = self._objective(batch)
        self._optimisers.step(loss.value, self._workers)
        return loss.metrics
