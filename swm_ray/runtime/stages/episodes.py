"""Evaluation episodes, one at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from swm_ray.analysis.outcomes import episode_path
from swm_ray.analysis.planning import play_task
from swm_ray.analysis.playing import episode_seed, play_episode
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import build_env
from swm_ray.envs.tasks import draw_task
from swm_ray.report.animation import animate
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.worker import prepare_torch
from swm_ray.weights import load_agent, load_world_model


@dataclass(frozen=True)
class PlanEpisodes:
    run: Path
    config: SwmConfig
    evaluation: Path

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        model = load_world_model(RunFolder(self.run), self.config, prepare_torch(shape))
        env = build_env(self.config.env)

        def play(index: int) -> None:
            film = index < self.config.eval.animations
            outcome, attempt = play_task(
                model, env, draw_task(env, self.config.eval_seed, index), film
            )
            animation = animate(attempt.frames, attempt.goal["image"]) if film else None
            outcome.save(episode_path(self.evaluation, index), animation)

        return play


@dataclass(frozen=True)
class PlayEpisodes:
    run: Path
    config: DreamerConfig
    evaluation: Path

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        agent = load_agent(RunFolder(self.run), self.config, prepare_torch(shape))
        env = build_env(self.config.env, "eval")

        def play(index: int) -> None:
            film: list[NDArray] | None = [] if index < self.config.eval.animations else None
            seed = episode_seed(self.config.eval_seed, "evaluation", index)
            played = play_episode(agent, env, seed, film)
            animation = None if film is None else animate(film) if film else b""
            played.save(episode_path(self.evaluation, index), animation)

        return play
