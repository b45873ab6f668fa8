"""Environments as an RLlib EnvRunner.

RLlib's own runner stores the recurrent state of every step, and cannot stop on an exact step.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import ray
import torch
from numpy.typing import NDArray
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import metrics as names

from swm_ray.cluster.worker import restore_home, use_gpu
from swm_ray.dreamer.agent import DreamerAgent, stack
from swm_ray.dreamer.env import build_agent_env, wrap_env
from swm_ray.envs.factories import Env
from swm_ray.envs.stream import Finished, Stream
from swm_ray.evaluation.playing import episode_seed, play_episode
from swm_ray.seeds import derive_seed

FOREIGN_ENV = "rllib:env"  # the entry point of an environment that RLlib's registry builds


class Fragment(NamedTuple):
    """Steps by the name of their stream, and the episodes that ended among them."""

    streams: dict[str, dict[str, NDArray]]
    episodes: list[Finished]
    steps: int

    def env_steps(self) -> int:
        return self.steps

    def agent_steps(self) -> int:
        return self.steps


class DreamerEnvRunner(EnvRunner):  # type: ignore[misc]
    def __init__(
        self, *, config: Any, env_creator: Callable[[EnvContext], Env], **kwargs: Any
    ) -> None:
        super().__init__(config=config, **kwargs)
        restore_home()
        self.settings, self._creator = config.dreamer, env_creator
        self._envs = [self._build("train", 0)]
        self._streams: list[Stream] = []
        self._evaluated = self._turn = 0
        spec = config.get_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        self.module = spec.build()
        if self.worker_index and config.num_gpus_per_env_runner:
            self.module.to(use_gpu())

    def get_spaces(self) -> dict[str, Any]:
        spaces = self._envs[0].observation_space, self._envs[0].action_space
        return dict.fromkeys((INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID), spaces)

    def assert_healthy(self) -> None:
        assert self.module is not None

    def sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        random_actions: bool = False,
        clock: int = 0,
        **kwargs: Any,
    ) -> list[Fragment]:
        """Exactly `num_timesteps` training steps, or whole episodes of a separate environment.

        `clock` is the run's agent steps so far. It gives a restarted runner fresh seeds.
        """
        if num_episodes is not None:
            return [self._evaluate(num_episodes)]
        if not self._streams:
            self._start(clock)
        wanted = self.settings.train.envs if num_timesteps is None else num_timesteps
        episodes, left = [], wanted
        while left:
            count = min(left, len(self._streams))
            chosen = [(self._turn + n) % len(self._streams) for n in range(count)]
            self._turn, left = self._turn + count, left - count
            for index, action in zip(chosen, self._actions(chosen, random_actions), strict=True):
                episodes.append(self._streams[index].step(action))
        streams = {f"{self.worker_index}-{n}": s.drain() for n, s in enumerate(self._streams)}
        return [Fragment(streams, list(filter(None, episodes)), wanted)]

    def restart(self) -> None:
        """Begin new episodes at the next sample, as after a restore."""
        self._streams = []

    @cached_property
    def evaluation_env(self) -> Env:
        self._envs.append(self._build("eval", 0))
        return self._envs[-1]

    def get_metrics(self) -> Any:
        return self.metrics.reduce()

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        excluded = COMPONENT_RL_MODULE in (kwargs.get("not_components") or ())
        return {} if excluded else {COMPONENT_RL_MODULE: self.module.get_state(inference_only=True)}

    def set_state(self, state: dict[str, Any]) -> None:
        """Weights are always taken, because a restore may go back in time."""
        if (weights := state.get(COMPONENT_RL_MODULE)) is not None:
            weights = ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights
            self.module.set_state(weights.get(DEFAULT_MODULE_ID, weights))

    def stop(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _build(self, split: str, index: int) -> Env:
        config = self.settings.env
        if config.entry_point != FOREIGN_ENV:
            return build_agent_env(config, split)
        context = EnvContext(self.config.env_config, self.worker_index, index)
        return wrap_env(self._creator(context), config, config.action_repeat)

    def _start(self, clock: int) -> None:
        seed = derive_seed(self.settings.seed, "runner", self.worker_index, clock)
        for index, env in enumerate(self._training_envs):
            self._streams.append(Stream(env, self.module.layout, derive_seed(seed, index)))
        model = self.module.model
        self._memory, self._turn = model.blank_memory(len(self._streams)), 0
        self._rng = np.random.default_rng(seed)
        self._generator = torch.Generator(model.device).manual_seed(seed)

    @cached_property
    def _training_envs(self) -> list[Env]:
        more = [self._build("train", index) for index in range(1, self.settings.train.envs)]
        self._envs += more
        return [self._envs[0], *more]

    def _actions(self, chosen: list[int], at_random: bool) -> NDArray:
        if at_random:
            return np.stack([self.module.layout.random_action(self._rng) for _ in chosen])
        steps, device = [self._streams[index].latest for index in chosen], self.module.model.device
        batch = {name: stack(steps, name, device) for name in ("image", "vector", "first")}
        batch[Columns.STATE_IN] = [part[chosen] for part in self._memory]
        output = self.module.forward_exploration(batch, generator=self._generator)
        for part, new in zip(self._memory, output[Columns.STATE_OUT], strict=True):
            part[chosen] = new
        return output[Columns.ACTIONS].cpu().numpy()

    def _evaluate(self, count: int) -> Fragment:
        agent = DreamerAgent(
            self.module.model, self.module.layout, self.settings.eval.actions == "sample"
        )
        episodes = []
        for index in range(self._evaluated, self._evaluated + count):
            seed = episode_seed(self.settings.seed, f"runner {self.worker_index}", index)
            played = play_episode(agent, self.evaluation_env, seed)
            episodes.append(Finished(played.total, played.length))
            self.metrics.log_value(names.EPISODE_RETURN_MEAN, played.total, reduce="mean")
            self.metrics.log_value(names.EPISODE_LEN_MEAN, played.length, reduce="mean")
            self.metrics.log_value(names.NUM_EPISODES, 1, reduce="sum")
        self._evaluated += count
        return Fragment({}, episodes, sum(episode.length for episode in episodes))
