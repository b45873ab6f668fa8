"""One worker's model, optimiser and weight average, and the update that moves them."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from swm_ray.buckets.path import AnyPath
from swm_ray.seeds import derive_seed
from swm_ray.training.auxiliary import AuxiliaryLosses
from swm_ray.training.compiler import compiler_works
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast, seed_torch
from swm_ray.training.task import TrainingTask, to_device
from swm_ray.training.tensors import load_tensors, save_tensors

_OPTIMISERS = ("optimiser/", "second_optimiser/", "third_optimiser/")  # their names in a checkpoint


class Learner:
    def __init__(
        self,
        task: TrainingTask[Any],
        workers: Workers,
        device: torch.device,
        compiled: bool = False,
    ) -> None:
        self.task, self.workers, self.device = task, workers, device
        self.step = 0
        torch.manual_seed(derive_seed(task.seed, task.name, "weights"))
        self.model: nn.Module = task.build()
        if task.start:
            task.start_from(self.model, load_tensors(task.start)[0])
        self.model.to(device)
        self.objective = task.objective(self.model, workers).to(device)
        self.optimisers = task.optimisers(self.model)
        models = {*self.model.parameters()}
        if others := [
            w for w in self.objective.parameters() if w.requires_grad and w not in models
        ]:
            self.optimisers.append(torch.optim.Adam(others))
        self._auxiliary = [m for m in self.objective.modules() if isinstance(m, AuxiliaryLosses)]
        self._forward: Any = self.objective
        if workers.count > 1:
            self._forward = DistributedDataParallel(
                self.objective, find_unused_parameters=task.may_skip_weights
            )
        if compiled and task.compiles and compiler_works(device):
            self._forward = torch.compile(self._forward)
        self.average = copy.deepcopy(self.model).requires_grad_(False).eval()

    def update(self, batch: Any) -> dict[str, Tensor]:
        """One update, without a host sync. Returns this worker's part of the metrics."""
        config = self.task.config
        self.step += 1
        self._seed_dropout()
        for group in (group for each in self.optimisers for group in each.param_groups):
            group["lr"] = config.learning_rate * min(1.0, self.step / max(config.warmup, 1))
        with autocast(self.device, self.task.precision):
            loss = self._forward(to_device(batch, self.device))
        self.objective.zero_grad()
        # The workers' losses are parts of a sum, and DistributedDataParallel takes their mean.
        (loss.value * self.workers.count).backward()
        self.task.constrain_gradients(self.model)
        if config.clip:
            nn.utils.clip_grad_norm_(self.objective.parameters(), config.clip)
        for optimiser in self.optimisers:
            optimiser.step()
        self.task.constrain_weights(self.model)
        with torch.no_grad():
            for losses in self._auxiliary:
                losses.after_update(self.model)
            rate = max(1 - config.averaging, 1 / self.step)
            torch._foreach_lerp_([*self.average.parameters()], [*self.model.parameters()], rate)
        return loss.metrics

    def finished_model(self) -> nn.Module:
        model = copy.deepcopy(self.average)
        for own, trained in zip(model.buffers(), self.model.buffers(), strict=True):
            own.copy_(trained)  # such as a batch norm's statistics
        self.task.constrain_weights(model)
        return model

    def save(self, path: AnyPath, **facts: Any) -> None:
        tensors = {
            f"{owner}/{name}": value
            for owner, module in (("objective", self.objective), ("average", self.average))
            for name, value in module.state_dict().items()
        }
        for owner, optimiser in zip(_OPTIMISERS, self.optimisers, strict=False):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner}{index}/{name}": value for name, value in state.items()}
        save_tensors(path, tensors, step=self.step, **facts)

    def restore(self, path: AnyPath) -> dict[str, Any]:
        tensors, facts = load_tensors(path)
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            owner, _, name = key.rpartition("/")
            parts.setdefault(owner, {})[name] = value
        self.objective.load_state_dict(parts.pop("objective"))
        self.average.load_state_dict(parts.pop("average"))
        for own, optimiser in zip(_OPTIMISERS, self.optimisers, strict=False):
            state = {int(k.removeprefix(own)): v for k, v in parts.items() if k.startswith(own)}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self.step = facts["step"]
        return facts

    def _seed_dropout(self) -> None:
        seed = derive_seed(self.task.seed, self.task.name, "dropout", self.step, self.workers.rank)
        seed_torch(seed, self.device)
