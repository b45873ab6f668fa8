"""The update as an RLlib Learner."""

from typing import Any

import ray
import torch
from ray.rllib.core import COMPONENT_OPTIMIZER, DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from swm_ray.cluster.process_group import ProcessGroup, keep_store_on_loopback
from swm_ray.cluster.ray_private import LearnerHooks
from swm_ray.cluster.worker import use_gpu
from swm_ray.dreamer.inputs import Sequences
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.update import Update
from swm_ray.seeds import derive_seed
from swm_ray.training.allocator import keep_freed_memory
from swm_ray.training.objective import Loss, Workers
from swm_ray.training.precision import seed_torch

_STORED_STATES = "stored_states"


class DreamerLearner(LearnerHooks, TorchLearner):  # type: ignore[misc]
    def __init__(self, *, config: Any, **options: Any) -> None:
        super().__init__(config=config, **options)
        if config.num_learners:
            keep_store_on_loopback()
            keep_freed_memory()  # in an actor of its own, and never in the user's process

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        settings = self.config.dreamer
        self._run_seed, self._batch = settings.seed, settings.train.batch
        self._precision = settings.precision
        self._peers = ProcessGroup() if self.config.num_learners > 1 else Workers()
        self._recent: list[torch.Tensor] = []
        self._names: list[str] = []
        self.optimisers = Optimisers(self.module[module_id].model, settings.init.frozen)
        self._descend = Update(self._objective, self.optimisers, self._peers, settings.runtime)
        for name, optimiser in self.optimisers.named.items():
            weights = optimiser.param_groups[0]["params"]
            self.register_optimizer(
                module_id=module_id, optimizer_name=name, optimizer=optimiser, params=weights
            )

    def compute_loss_for_module(self, *, fwd_out: dict[str, Any], **kwargs: Any) -> torch.Tensor:
        return fwd_out["value"]

    def take_metrics(self) -> dict[str, float]:
        """This learner's part of the means since the last call."""
        recent, self._recent = self._recent, []
        means = torch.stack(recent).mean(dim=0).tolist() if recent else []
        return dict(zip(self._names, means, strict=False))

    def get_state(self, *components: Any, **options: Any) -> dict[str, Any]:
        state: dict[str, Any] = super().get_state(*components, **options)
        if COMPONENT_OPTIMIZER in state and (stored := self.optimisers.model.stored):
            state[_STORED_STATES] = stored.known()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if WEIGHTS_SEQ_NO in state:
            self.forget_updates()
        super().set_state(state)
        self.optimisers.reset_settings()
        if stored := self.optimisers.model.stored:
            stored.restore(state.get(_STORED_STATES, {}))
        self._descend.restart()

    def choose_device(self, proposed: torch.device) -> torch.device:
        """RLlib picks the CPU in an actor whose GPU is lent, or was not asked for by its config."""
        if getattr(self.config, "mps", False):
            return torch.device("mps")
        if self.config.num_gpus_per_learner or (ray.is_initialized() and ray.get_gpu_ids()):
            held = use_gpu()
            return held if proposed.type == "cpu" else proposed
        return proposed

    def update_once(self, batch: dict[str, Any]) -> None:
        seed = derive_seed(self._run_seed, "update", self.updates, self._peers.rank)
        seed_torch(seed, self.device)
        metrics = self._descend(
            Sequences._make(map(batch[DEFAULT_MODULE_ID].get, Sequences._fields))
        )
        self._names = list(metrics)
        self._recent.append(torch.stack([part.float() for part in metrics.values()]))

    def _objective(self, batch: Sequences) -> Loss:
        output = self.module[DEFAULT_MODULE_ID].forward_train(
            batch._asdict(), workers=self._peers, size=self._batch, precision=self._precision
        )
        return Loss(self.compute_loss_for_module(fwd_out=output), output["metrics"])
