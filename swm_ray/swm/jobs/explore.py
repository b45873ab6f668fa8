"""Collecting a round's episodes with its model."""

from dataclasses import dataclass

import numpy as np
import torch

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.shards import Store
from swm_ray.engine.collect import Collect
from swm_ray.envs.rollouts import BoundCollector
from swm_ray.swm.compact.exploring import Interest
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.rounds import RoundFolder
from swm_ray.swm.weights import load_world_model

_PAIRS = 2**15


@dataclass(frozen=True)
class Explore(Collect):
    run: AnyPath
    number: int
    earlier: Recorded  # only its training episodes are read
    latents: Store

    def collector(self, shape: WorkerSpec) -> BoundCollector:
        config, rng = self.config, np.random.default_rng([self.config.seed, self.number])
        model = load_world_model(RoundFolder(self.run, self.number), config, prepare_torch(shape))
        pairs = torch.from_numpy(self.latents.gather("latents", self.earlier.pairs(rng, _PAIRS)))
        lent = {"model": model, "interest": Interest.fit(pairs.to(model.device))}
        return BoundCollector(config.rounds.policy, lent)
