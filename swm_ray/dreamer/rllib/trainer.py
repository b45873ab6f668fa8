"""The actor that holds the algorithm for `train dreamer`."""

import math
import time
from contextlib import suppress
from statistics import fmean
from typing import Any

import torch
from ray.exceptions import RayError

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.worker import prepare_torch
from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.imagination import held_out_metrics, imagined_frames, random_sequences
from swm_ray.dreamer.recorded import RecordedSteps
from swm_ray.dreamer.replay import RECORDED
from swm_ray.dreamer.rllib import checkpoints
from swm_ray.dreamer.rllib.config import DreamerATCConfig
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.weights import save_agent
from swm_ray.dreamer.workers import DreamerWorkers
from swm_ray.engine.init import starting_weights
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.envs.loading import protocol
from swm_ray.envs.sources import Sources, require_same_copy
from swm_ray.envs.stillness import require_moving_frames
from swm_ray.errors import RunError
from swm_ray.evaluation.playing import episode_seed
from swm_ray.report.frames import labelled_rows
from swm_ray.storage.checkpoints import CheckpointDir, Curves
from swm_ray.storage.files import write_bytes
from swm_ray.storage.leftovers import remove_leftovers
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.allocator import keep_freed_memory
from swm_ray.training.tensors import load_tensors

_PRETRAINED_AT_ONCE = 25  # updates


def rllib_config(config: DreamerConfig, shape: DreamerWorkers) -> DreamerATCConfig:
    runtime, learner = config.runtime, shape.learner
    settings = config.model_dump(
        mode="json", exclude={"runtime", "method", "preset", "data", "init"}
    )
    settings |= {"init.frozen": config.init.frozen} if config.init.run else {}
    built = DreamerATCConfig().training(preset=config.preset, settings=settings)
    built.training(compile=runtime.compile, cuda_graph=runtime.cuda_graph)
    built.mps = learner.mps
    built.env_runners(
        num_env_runners=runtime.env_runners, num_cpus_per_env_runner=shape.runner_cpus
    )
    built.fault_tolerance(
        max_num_env_runner_restarts=runtime.retries, delay_between_env_runner_restarts_s=1
    )
    built.learners(
        num_learners=learner.workers if learner.workers > 1 else 0,
        num_cpus_per_learner=learner.cpus,
        num_gpus_per_learner=int(learner.gpu),
    )
    return built


class AlgorithmDriver:
    def start(
        self,
        config: DreamerConfig,
        shape: DreamerWorkers,
        run: AnyPath,
        lineage: CheckpointDir,
        watch: EnvTimeout,
        sources: Sources,
    ) -> tuple[int, Curves, list[str]]:
        """Build the algorithm, and go on from the newest checkpoint if there is one.

        Returns the agent steps, the curves, and warnings for the driver to print.
        """
        watch.begin()
        prepare_torch(shape.own)
        keep_freed_memory()
        require_same_copy(config, sources)
        self.config, self.run, self.lineage = config, RunFolder(run), lineage
        self.algorithm = rllib_config(config, shape).build_algo()
        self.algorithm.step_limit, self.algorithm.watch = config.train.steps, watch
        self.algorithm.sources = sources
        self.runner = self.algorithm.env_runner
        train, layout = config.train, self.runner.module.layout
        require_moving_frames(self.runner.evaluation_env, layout)
        self.held_out = random_sequences(
            self.runner.evaluation_env, layout, train.batch, train.length, config.seed
        )
        # A killed driver's actor lives on for a moment, and may still be writing.
        self._lock = lineage.lock()
        self._lock.acquire()
        remove_leftovers(lineage.checkpoint(0).parent)
        progress, warnings = checkpoints.restore(self.algorithm, lineage)
        self.curves: Curves = progress["curves"] if progress else {}
        self.algorithm.pretraining = config.data.pretrain if config.data.path else 0
        if not progress:
            if start := starting_weights(self.run, "agent"):
                self.algorithm.start_from({k: v.numpy() for k, v in load_tensors(start)[0].items()})
            for episode in RecordedSteps(config, layout) if config.data.path else ():
                self.algorithm.replay.add(RECORDED, episode)
            self._record(self._measure())
        self._saved_at = time.monotonic()
        return self.algorithm.agent_steps, self.curves, warnings

    def pretrain(self) -> int:
        """A few of the updates on recorded steps. Returns how many are done."""
        algorithm = self.algorithm
        if algorithm.updates < algorithm.pretraining:
            algorithm.pretrain(_PRETRAINED_AT_ONCE)
            self._require_finite({})
            self._save(anyway=algorithm.updates == algorithm.pretraining)
        return min(algorithm.updates, algorithm.pretraining)

    def advance(self) -> tuple[int, dict[str, float]]:
        before, train = self.algorithm.agent_steps, self.config.train
        try:
            point = {k: v for k, v in self.algorithm.train().items() if k.startswith("train/")}
            steps = self.algorithm.agent_steps
            last = steps >= train.steps
            if last or steps // train.evaluate_every > before // train.evaluate_every:
                point |= self._measure()
        except Exception:
            # Sampling and environments each fail in a way of their own at a NaN.
            with suppress(RayError):
                self._require_finite({})
            raise
        self._require_finite(point)
        self._record(point)
        self._save(anyway=last)
        return steps, point

    def _save(self, anyway: bool) -> None:
        if anyway or time.monotonic() - self._saved_at >= self.config.runtime.checkpoint_seconds:
            checkpoints.save(self.algorithm, self.lineage, {"curves": self.curves})
            self._saved_at = time.monotonic()

    def finish(self) -> tuple[dict[str, float], dict[str, Any]]:
        """Export the agent, and return the run's metrics and facts."""
        agent, env = self._agent(), self.runner.evaluation_env
        device = ", ".join(sorted(set(self.algorithm.devices())))
        facts: dict[str, Any] = {"protocol": protocol(env), "device": device}
        if agent.layout.image_shape:
            frames, context = imagined_frames(
                agent, env, episode_seed(self.config.seed, "shown", 0)
            )
            picture = labelled_rows(frames, ["true", "reconstructed", "imagined"], context)
            write_bytes(self.run.path / "imagination.png", picture)
        save_agent(self.run.weights("agent"), agent, curves=self.curves)
        metrics = {f"train/{name}": count for name, count in self.algorithm.counters.items()}
        held_out = (name for name in self.curves if name.startswith("held_out/"))
        self.stop()
        return metrics | {name: self.curves[name][-1][1] for name in held_out}, facts

    def stop(self) -> None:
        self.algorithm.stop()
        self._lock.release()

    def _require_finite(self, point: dict[str, float]) -> None:
        """A loss is from before its update, so it does not vouch for the weights."""
        if not (all(map(math.isfinite, point.values())) and self.algorithm.has_finite_weights()):
            raise RunError(
                f"a loss was no longer finite by agent step {self.algorithm.agent_steps}. "
                "Lower model.learning_rate or policy.learning_rate"
            ) from None

    def _agent(self) -> DreamerAgent:
        """The local runner's module, with all of the learner's weights."""
        module = self.runner.module
        if not self.algorithm.learner_group.is_local:
            module.set_state(self.algorithm.weights())
        return DreamerAgent(module.model, module.layout)

    @torch.no_grad()
    def _measure(self) -> dict[str, float]:
        metrics = held_out_metrics(self._agent().model, self.held_out)
        point = {f"held_out/{name}": value for name, value in metrics.items()}
        if count := self.config.train.evaluate_episodes:
            (played,) = self.runner.sample(num_episodes=count)
            point["held_out/return"] = fmean(episode.total for episode in played.episodes)
        return point

    def _record(self, point: dict[str, float]) -> None:
        for name, value in point.items():
            self.curves.setdefault(name, []).append((self.algorithm.agent_steps, value))
