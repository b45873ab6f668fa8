"""Rollouts, a shard of episodes at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from swm_ray.config.swm import SwmConfig
from swm_ray.data.episodes import EpisodeStore
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import collect_episode
from swm_ray.runtime.resources import Shape


@dataclass(frozen=True)
class Collect:
    config: SwmConfig
    episodes: EpisodeStore

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        env, data, seed = build_env(self.config.env), self.config.data, self.config.seed
        space: Any = env.action_space

        def collect(shard: int) -> None:
            self.episodes.write_episodes(
                shard,
                (collect_episode(env, data, seed, index) for index in self.episodes.spans[shard]),
                collector=data.collector,
                frame_stride=data.frame_stride,
                action_bounds=[space.low.tolist(), space.high.tolist()],
            )

        return collect
