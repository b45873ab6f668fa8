"""The networks as an RLModule."""

from typing import Any, Self

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from swm_ray.config.components import import_from
from swm_ray.config.section import Precision
from swm_ray.dreamer.agent import sizes_of
from swm_ray.dreamer.inputs import Observations, Sequences
from swm_ray.dreamer.model import Dreamer, Memory
from swm_ray.dreamer.settings import AgentConfig
from swm_ray.envs.layout import Layout
from swm_ray.errors import InputError
from swm_ray.seeds import derive_seed
from swm_ray.training.objective import Workers


class DreamerModule(TorchRLModule):  # type: ignore[misc]
    """Batches hold the `image`, `vector` and `first` of a stream's steps, and the memory."""

    def setup(self) -> None:
        import_from(self.model_config.get("path"))
        self.layout = Layout.of(self.observation_space, self.action_space)
        with torch.random.fork_rng(devices=[]):  # every learner starts from the same weights
            torch.default_generator.manual_seed(derive_seed(self.model_config["seed"], "weights"))
            self.model = Dreamer(AgentConfig(**self.model_config["agent"]), sizes_of(self.layout))

    def train(self, mode: bool = True) -> Self:
        """No layer has modes, and RLlib would walk through them all twice at every step."""
        self.training = mode
        return self

    def get_state(self, *args: Any, inference_only: bool = False, **kwargs: Any) -> dict[str, Any]:
        """Copies. For inference, they are the weights that acting reads and no others."""
        state = self.state_dict()
        return {
            name: state[name].to("cpu", copy=True).numpy() for name in self._names(inference_only)
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes all weights, or those that acting reads."""
        if state.keys() != self.state_dict().keys() and set(state) != set(self._names(True)):
            raise InputError(
                "These weights are of another Dreamer. Check the model and atc settings"
            )
        self.load_state_dict(
            {name: torch.tensor(value) for name, value in state.items()}, strict=False
        )

    def _names(self, acting_only: bool) -> list[str]:
        acting = tuple(f"model.{part}." for part in self.model.acting_parts)
        return [name for name in self.state_dict() if not acting_only or name.startswith(acting)]

    def _forward(self, batch: dict[str, Any], **options: Any) -> dict[str, Any]:
        seen = Observations(batch.get("image"), batch.get("vector"))
        memory = batch.get(Columns.STATE_IN) or self.model.blank_memory(len(batch["first"]))
        memory = self.model.act(seen, batch["first"], Memory(*memory), options.get("generator"))
        return {Columns.ACTIONS: memory.action, Columns.STATE_OUT: memory}

    def _forward_train(
        self,
        batch: dict[str, Any],
        workers: Workers | None = None,
        size: int | None = None,
        precision: Precision = "mixed",
    ) -> dict[str, Any]:
        sequences = Sequences(*map(batch.get, Sequences._fields))  # type: ignore[arg-type]
        with self.model.autocast(precision):
            return dict(
                self.model(sequences, workers or Workers(), size or len(sequences.first))._asdict()
            )
