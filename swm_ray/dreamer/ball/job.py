"""The ball's analysis, as one item of work for an actor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.dreamer.ball.analysis import ball
from swm_ray.dreamer.env import build_agent_env
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.weights import load_agent
from swm_ray.storage.finding import save_finding
from swm_ray.storage.run_folder import RunFolder


@dataclass(frozen=True)
class FindBall:
    run: AnyPath
    config: DreamerConfig
    path: AnyPath

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        config = self.config
        agent = load_agent(RunFolder(self.run), config, prepare_torch(shape))
        arguments = (
            agent,
            build_agent_env(config.env, "eval"),
            config.analysis.steps,
            config.eval_seed,
        )
        return lambda _: save_finding(self.path, partial(ball, *arguments))
