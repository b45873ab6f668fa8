"""SWM's own jobs and training loop on one device, for GPU tests and timings that have no Ray."""

import copy
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp

import torch

from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import Split
from swm_ray.runtime.backbone_source import find_weights
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.stages.backbone import convert_backbone
from swm_ray.runtime.stages.collect import Collect
from swm_ray.runtime.stages.dynamics import DynamicsTask
from swm_ray.runtime.stages.encode import Encode, EncodeViews
from swm_ray.runtime.stages.route import FitRoute
from swm_ray.runtime.stages.sae import SaeTask, Sparsify
from swm_ray.runtime.training.loop import TrainingLoop
from swm_ray.sparse.backbone import Backbone
from swm_ray.sparse.dynamics import Dynamics
from swm_ray.sparse.route import Route
from swm_ray.sparse.sae import SparseAutoencoder
from swm_ray.sparse.world_model import WorldModel
from swm_ray.weights import load_model

_COLLECTORS = 8


def _collect(job, shard):
    job.prepare(Shape(1, 1, gpu=False))(shard)


class Stages:
    """Each output is made in `folder` when it is first asked for."""

    def __init__(self, config, folder, device):
        self.config, self.folder, self.device = config, folder, device
        self.shape = Shape(1, 1, gpu=device.type == "cuda")

    def with_dynamics(self, **settings):
        """It shares what has been made so far, which must not yet be the dynamics or the route."""
        other = copy.copy(self)
        dynamics = self.config.dynamics.model_copy(update=settings)
        other.config = self.config.model_copy(update={"dynamics": dynamics})
        return other

    @cached_property
    def backbone(self):
        config, path = self.config.backbone, self._fresh() / "backbone"
        convert_backbone(config, find_weights(config), path, "")
        return path

    @cached_property
    def episodes(self):
        data = self.config.data
        store = EpisodeStore(self._fresh(), cut(data.episodes, data.shard_episodes))
        with ProcessPoolExecutor(min(_COLLECTORS, len(store.spans))) as pool:
            list(pool.map(partial(_collect, Collect(self.config, store)), range(len(store.spans))))
        return store

    @property
    def held(self):
        return Split().held_out(self.config.data.episodes, self.config.data.holdout)

    @cached_property
    def features(self):
        store, batch = Store(self._fresh(), self.episodes.spans), self.config.runtime.encode_batch
        return self._fill(store, Encode(self.backbone, self.episodes, store, batch))

    @cached_property
    def sae_task(self):
        return SaeTask.of(self.config, self.episodes, self.held, self.features, self._views)

    @cached_property
    def sae(self):
        return self.train(self.sae_task)

    @cached_property
    def codes(self):
        store = Store(self._fresh(), self.episodes.spans)
        return self._fill(store, Sparsify(self.sae, self.episodes, self.features, store, self.held))

    @property
    def dynamics_task(self):
        config = self.config
        sae, held = config.sae if config.dynamics.sparse else None, self.held
        return DynamicsTask(config.dynamics, config.seed, self.episodes, self._inputs, sae, held)

    @cached_property
    def dynamics(self):
        return self.train(self.dynamics_task)

    @cached_property
    def route(self):
        store = Store(self._fresh(), [range(1)])
        return self._fill(
            store, FitRoute(self.config, self.episodes, self.held, self._inputs, store)
        ).path(0)

    def train(self, task):
        lineage = Lineage(self._fresh())
        TrainingLoop(task, lineage, self.config.runtime, self.shape, self._fresh()).run()
        return lineage.export(task.config.steps)

    def world_model(self, device: torch.device, route=True):
        return WorldModel(
            load_model(self.backbone, Backbone),
            load_model(self.sae, SparseAutoencoder) if self.config.dynamics.sparse else None,
            load_model(self.dynamics, Dynamics),
            self.config.planner,
            device,
            load_model(self.route, Route) if route else None,
        )

    @property
    def _inputs(self):
        return self.codes if self.config.dynamics.sparse else self.features

    def _views(self, frames):
        config, store = self.config, Store(self._fresh(), cut(len(frames), 128))
        settings = config.sae.colour_jitter, config.seed, config.runtime.encode_batch
        job = EncodeViews(self.backbone, self.episodes, frames, store, *settings)
        return self._fill(store, job)

    def _fill(self, store, job):
        work = job.prepare(self.shape)
        for shard in store.missing():
            work(shard)
        return store

    def _fresh(self):
        return Path(mkdtemp(dir=self.folder))
