"""Collecting a round's episodes with its model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.shards import Store
from swm_ray.engine.collect import Collect
from swm_ray.envs.rollouts import BoundCollector
from swm_ray.seeds import derive_seed
from swm_ray.swm.compact.exploring import rarer_half
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.rounds import RoundFolder
from swm_ray.swm.weights import load_world_model

_POOL = 4096  # training frames among which the rare ones are sought
_OFFERED = 16  # rare frames, of which the nearest becomes the goal


@dataclass(frozen=True)
class Explore(Collect):
    run: AnyPath
    number: int
    earlier: Recorded  # goals come from its training episodes alone
    latents: Store

    def collector(self, shape: WorkerSpec) -> BoundCollector:
        config, episodes = self.config, self.earlier.episodes
        model = load_world_model(RoundFolder(self.run, self.number), config, prepare_torch(shape))
        index = self.earlier.index(1, held=False)
        rows = index.sample(_POOL, derive_seed(config.seed, "goals", self.number))
        latents = self.latents.gather("latents", rows)
        rare = rarer_half(latents, episodes.first_frames.searchsorted(rows, side="right"))

        def rare_goal(observation: Any, rng: np.random.Generator) -> NDArray[np.uint8]:
            offered, here = rng.choice(rare, _OFFERED), model.latent(observation).cpu().numpy()
            nearest = offered[np.square(latents[offered] - here).sum(axis=1).argmin()]
            return episodes.frames([rows[nearest]])[0]

        return BoundCollector(config.rounds.policy, {"model": model, "rare_goal": rare_goal})
