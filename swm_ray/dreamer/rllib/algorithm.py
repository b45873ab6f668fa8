"""The loop of acting, replaying and updating, as an RLlib Algorithm."""

import os
import pickle
import traceback
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import (
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as names
from ray.tune import Checkpoint

from swm_ray.cluster.local import ensure_ray
from swm_ray.cluster.ray_private import runner_actors, wants_component
from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.replay import Replay
from swm_ray.dreamer.rllib.config import DreamerATCConfig
from swm_ray.dreamer.rllib.runner import DreamerEnvRunner, Fragment
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.envs.sources import require_same_copy
from swm_ray.envs.stream import Finished
from swm_ray.errors import InputError, RunError
from swm_ray.seeds import derive_seed
from swm_ray.training.objective import all_finite
from swm_ray.training.precision import weights_device

_REPLAY, _COUNTERS = "replay", "counters"
_FIRST_HOME = "swm_ray.runtime.rllib"


class _FirstRelease(pickle.Unpickler):
    """Reads a checkpoint of 0.1.0, which names this package's classes by their place then."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace(_FIRST_HOME, __package__ or ""), name)


class DreamerATC(Algorithm):  # type: ignore[misc]
    """One `train()` takes `train.log_every` agent steps, with the updates that they earn."""

    step_limit: int | None = None  # agent steps that an iteration must not pass
    watch: EnvTimeout | None = None  # the command line's, which also stops at a runner's error
    pretraining = 0  # updates on recorded steps, which no agent step has to earn
    sources: Mapping[str, str] = {}  # the command line's hashes of the user's files

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        ensure_ray()
        super().__init__(*args, **kwargs)

    @classmethod
    def get_default_config(cls) -> DreamerATCConfig:
        return DreamerATCConfig()

    @classmethod
    def from_checkpoint(cls, path: Any, *args: Any, **options: Any) -> Any:
        folder = path.to_directory() if isinstance(path, Checkpoint) else path
        file = Path(folder, cls.CLASS_AND_CTOR_ARGS_FILE_NAME)
        if not (file.is_file() and _FIRST_HOME.encode() in file.read_bytes()):
            return super().from_checkpoint(os.fspath(folder), *args, **options)
        with file.open("rb") as handle:
            stored = _FirstRelease(handle).load()
        arguments, keywords = stored["ctor_args_and_kwargs"]
        state = arguments[0] if arguments else keywords["config"]
        state["settings"] = DreamerATCConfig.from_state(dict(state)).first_release_settings()
        (algorithm := stored["class"](*arguments, **keywords)).restore_from_path(folder)
        return algorithm

    def setup(self, config: DreamerATCConfig) -> None:
        super().setup(config)
        self.settings = self.config.dreamer
        self.replay = Replay(self.settings.train.capacity)
        self.agent_steps = self.updates = 0
        self._episodes: list[Finished] = []
        self._saving_replay_apart = False
        self._shares_weights = self.learner_group.is_local and self.env_runner is not None
        if self._shares_weights:
            (self.env_runner.module,) = self._on_learners(lambda one: one.module[DEFAULT_MODULE_ID])
        self._push_weights()

    def training_step(self) -> None:
        train = self.settings.train
        until = (self.agent_steps // train.log_every + 1) * train.log_every
        until = min(until, self.step_limit or until)
        while self.agent_steps < until:
            prefilling = self.agent_steps < train.prefill
            stop = (
                train.prefill
                if prefilling
                else self.agent_steps + train.collect * self.settings.total_envs
            )
            self._collect(min(stop, until) - self.agent_steps, prefilling)
            earned = (self.agent_steps - train.prefill) * Fraction(str(train.ratio))
            owed = max(0, earned) // (train.batch * train.length) + self.pretraining - self.updates
            if owed > 0 and self.replay.windows(train.length):
                for _ in range(owed):
                    self._learn()
                self._push_weights()

    def start_from(self, weights: Mapping[str, Any]) -> None:
        """Another agent's. An auxiliary loss, which an agent does not store, keeps its own."""
        state = self.weights() | {f"model.{name}": value for name, value in weights.items()}
        self._on_learners(lambda one: one.module[DEFAULT_MODULE_ID].set_state(state))
        self._push_weights()

    def pretrain(self, most: int) -> None:
        """Some of the updates that come before the first agent step."""
        for _ in range(min(most, self.pretraining - self.updates)):
            self._learn()
        self._push_weights()

    def step(self) -> dict[str, Any]:
        """RLlib's results, and beside them the metrics under the names of results.json."""
        results: dict[str, Any] = super().step()
        parts: Counter[str] = Counter()
        for part in self._on_learners(lambda learner: learner.take_metrics()):
            parts.update(part)
        own: dict[str, float] = {**parts, **self.counters}
        if self._episodes:
            own["return"] = fmean(episode.total for episode in self._episodes)
            self._episodes.clear()
        return results | {f"train/{name}": value for name, value in own.items()}

    @property
    def counters(self) -> dict[str, int]:
        frames = self.agent_steps * self.settings.env.action_repeat
        return {"agent_steps": self.agent_steps, "env_frames": frames, "updates": self.updates}

    def weights(self, inference_only: bool = False) -> dict[str, Any]:
        component = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
        state = self.learner_group.get_state(component, inference_only=inference_only)
        return state[COMPONENT_LEARNER][COMPONENT_RL_MODULE][DEFAULT_MODULE_ID]

    def has_finite_weights(self) -> bool:
        return all(self._on_learners(lambda one: all_finite(one.module[DEFAULT_MODULE_ID].model)))

    def devices(self) -> list[str]:
        """Where each learner's weights are."""
        return self._on_learners(lambda one: weights_device(one.module[DEFAULT_MODULE_ID]))

    def get_agent(self) -> DreamerAgent:
        """A copy of the agent as it stands, on the CPU. It acts as `swm_ray.load`'s does."""
        spec = self.config.get_rl_module_spec(spaces=self.spaces)
        (module := spec.build()).set_state(self.weights())
        return DreamerAgent(module.model, module.layout, self.settings.eval.actions == "sample")

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.config.get_state() | {"settings": self.config.lasting_settings()},), {}

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        return [(COMPONENT_LEARNER_GROUP, self.learner_group)]

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state: dict[str, Any] = super().get_state(
            components, not_components=not_components, **kwargs
        )
        state[_COUNTERS] = self.counters
        if (
            wants_component(self, _REPLAY, components, not_components)
            and not self._saving_replay_apart
        ):
            state[_REPLAY] = self.replay.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Runners hold nothing to restore: they get the learner's weights, and new episodes."""
        super().set_state({key: part for key, part in state.items() if "env_runner" not in key})
        if _REPLAY in state:
            self.replay.set_state(state[_REPLAY])
        if _COUNTERS in state:
            self.agent_steps, self.updates = (
                state[_COUNTERS][n] for n in ("agent_steps", "updates")
            )
        self.env_runner_group.foreach_env_runner(lambda runner: runner.restart())
        self._push_weights()

    def save_to_path(self, path: Any = None, **options: Any) -> str:
        """On a local disk the replay has its own folder, and only its new steps are written."""
        local = not (options.get("state") or options.get("filesystem") or "://" in str(path))
        self._saving_replay_apart = local
        try:
            saved: str = super().save_to_path(
                os.path.abspath(path) if local and path else path, **options
            )
        finally:
            self._saving_replay_apart = False
        if local:
            self.replay.save(Path(saved, _REPLAY))
        return saved

    def restore_from_path(self, path: Any, *args: Any, replay: bool = True, **options: Any) -> None:
        path = os.path.abspath(path) if os.path.isdir(path) else path
        super().restore_from_path(path, *args, **options)
        if replay and not options.get("component") and Path(path, _REPLAY).is_dir():
            self.replay.load(Path(path, _REPLAY))
        self._push_weights()

    def _collect(self, count: int, at_random: bool) -> None:
        fragments = self._fragments(count, {"random_actions": at_random, "clock": self.agent_steps})
        for fragment in fragments:
            for name, steps in fragment.streams.items():
                self.replay.add(name, steps)
            self.agent_steps += fragment.steps
            self._episodes += fragment.episodes
            self._log(names.NUM_ENV_STEPS_SAMPLED_LIFETIME, fragment.steps, reduce="lifetime_sum")
            for total, length in fragment.episodes:
                window = self.config.metrics_num_episodes_for_smoothing
                self._log(names.EPISODE_RETURN_MEAN, total, window=window)
                self._log(names.EPISODE_LEN_MEAN, length, window=window)

    def _fragments(self, count: int, options: dict[str, Any]) -> list[Fragment]:
        """Remote runners share the steps in turn. A lost one's are taken again."""
        group = self.env_runner_group
        if not group.num_remote_env_runners():
            return list(self.env_runner.sample(num_timesteps=count, **options))
        if group.num_healthy_remote_workers() < group.num_remote_env_runners():
            if not group.num_healthy_remote_workers():
                self._await_a_runner()
            if self.restore_env_runners(group):
                self._push_weights()
            if not group.num_healthy_remote_workers():
                raise RunError("every env runner was lost, and none came back")
        runners = group.healthy_worker_ids()
        turns = range(self.agent_steps, self.agent_steps + count)
        shares = Counter(runners[turn % len(runners)] for turn in turns)
        watch, sources = self.watch, self.sources

        def sample(runner: DreamerEnvRunner) -> list[Fragment] | Exception:
            steps = shares[runner.worker_index]
            if not watch:
                return runner.sample(num_timesteps=steps, **options)
            watch.begin()
            # RLlib would replace the runner, and leave the error in a log that nobody is shown.
            try:
                require_same_copy(runner.settings, sources)
                return runner.sample(num_timesteps=steps, **options)
            except (InputError, RunError) as error:
                return error
            except Exception:
                return RunError(f"an env runner failed:\n{traceback.format_exc().rstrip()}")

        answers = group.foreach_env_runner(
            sample, local_env_runner=False, remote_worker_ids=sorted(shares)
        )
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return [fragment for answer in answers for fragment in answer]

    def _await_a_runner(self) -> None:
        """RLlib's probe takes a runner that is still restarting for a dead one."""
        actors = runner_actors(self.env_runner_group)
        pings = [actor.ping.options(max_task_retries=-1).remote() for actor in actors]
        while pings:
            ended, pings = ray.wait(pings, timeout=self.config.env_runner_restore_timeout_s)
            with suppress(ray.exceptions.RayError):
                ray.get(ended)
                return

    def _learn(self) -> None:
        train, learners = self.settings.train, max(1, self.config.num_learners)
        rng = np.random.default_rng(derive_seed(self.settings.seed, "replay", self.updates))
        steps, batches = self.replay.sample(train.batch, train.length, rng, train.recency), []
        for rank in range(learners):
            rows = slice(train.batch * rank // learners, train.batch * (rank + 1) // learners)
            part = SampleBatch({name: values[rows] for name, values in steps.items()})
            batches.append(MultiAgentBatch({DEFAULT_MODULE_ID: part}, steps["first"][rows].size))
        self.learner_group.update(**{"batches": batches} if learners > 1 else {"batch": batches[0]})
        self.updates += 1

    def _push_weights(self) -> None:
        """This waits for every runner, where RLlib's own sync would let them act on old weights."""
        group = self.env_runner_group
        if self._shares_weights and not group.num_remote_env_runners():
            return
        weights = ray.put(self.weights(inference_only=True))
        group.foreach_env_runner(
            lambda runner: runner.set_state({COMPONENT_RL_MODULE: weights}),
            local_env_runner=not self._shares_weights,
        )

    def _on_learners(self, call: Any) -> list[Any]:
        return [result.get() for result in self.learner_group.foreach_learner(call)]

    def _log(self, name: str, value: float, **options: Any) -> None:
        self.metrics.log_value((names.ENV_RUNNER_RESULTS, name), value, **options)
