"""The cached outputs of the stages. Each is made when first asked for, from what it needs."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.stages import StageKeys, digest
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import usable
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.run_folder import RunFolder
from swm_ray.data.shards import Store, cut
from swm_ray.envs.sources import Sources
from swm_ray.log import notice
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.session import Session
from swm_ray.runtime.stages.collect import Collect, TakeRecorded
from swm_ray.runtime.stages.dynamics import DynamicsTask
from swm_ray.runtime.stages.encode import Encode, EncodeViews
from swm_ray.runtime.stages.route import FitRoute
from swm_ray.runtime.stages.sae import SaeTask, Sparsify
from swm_ray.runtime.stages.same_copy import OnSameCopy
from swm_ray.runtime.stages.sharing import Shared
from swm_ray.runtime.training.task import TrainingTask

_VIEW_SHARD_FRAMES = 128


class Artifacts:
    def __init__(
        self,
        run: RunFolder,
        keys: StageKeys[SwmConfig],
        sources: Sources,
        cache: Path,
        session: Session,
        on_point: Callable[[str, int, dict[str, float]], None],
    ) -> None:
        self.run, self.keys, self.sources, self.cache = run, keys, sources, cache
        self.config, self.session, self.on_point = keys.config, session, on_point

    @cached_property
    def episodes(self) -> EpisodeStore:
        data = self.config.data
        root = self.cache / "episodes" / self.keys.lineage("collect")
        store = EpisodeStore(root, cut(data.episodes, data.shard_episodes))
        job = (TakeRecorded if data.path else Collect)(self.config, store)
        self._fill("collect", store, OnSameCopy(job, self.config, self.sources), runs_model=False)
        return store

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        return self.run.held_out(self.config)

    @cached_property
    def features(self) -> Store:
        store = Store(self.cache / "features" / self.keys.lineage("encode"), self.episodes.spans)
        batch = self.config.runtime.encode_batch
        self._fill(
            "encode", store, Encode(self.run.weights("backbone"), self.episodes, store, batch)
        )
        return store

    @cached_property
    def codes(self) -> Store:
        # Keyed by the weights themselves: another worker count trains to other last bits.
        weights, held = self.run.weights("sae"), self.held_out
        key = digest(self.keys.output("sae"), self.run.weights_digest("sae"))
        store = Store(self.cache / "codes" / key, self.episodes.spans)
        if store.missing():
            self._fill("codes", store, Sparsify(weights, self.episodes, self.features, store, held))
        return store

    def sae(self) -> Path:
        def task() -> SaeTask:
            return SaeTask.of(self.config, self.episodes, self.held_out, self.features, self._views)

        return self._trained("sae", self.keys.lineage("sae"), self.config.sae.steps, task)

    def route(self) -> Path:
        sparse = self.config.dynamics.sparse
        key = digest(self.keys.output("route"), sparse and self.run.weights_digest("sae"))
        store = Store(self.cache / "route" / key, [range(1)])
        self._fill(
            "route", store, FitRoute(self.config, self.episodes, self.held_out, self._inputs, store)
        )
        return store.path(0)

    def dynamics(self) -> Path:
        config = self.config
        sae = config.sae if config.dynamics.sparse else None

        def task() -> DynamicsTask:
            inputs, held = self._inputs, self.held_out
            return DynamicsTask(config.dynamics, config.seed, self.episodes, inputs, sae, held)

        key = digest(self.keys.lineage("dynamics"), sae and self.run.weights_digest("sae"))
        return self._trained("dynamics", key, config.dynamics.steps, task)

    @property
    def _inputs(self) -> Store:
        return self.codes if self.config.dynamics.sparse else self.features

    def _trained(
        self, stage: str, key: str, steps: int, task: Callable[[], TrainingTask[Any]]
    ) -> Path:
        lineage = Lineage(self.cache / stage / key)
        if usable(lineage.export(steps)):
            notice(f"{stage:<9} taken from the cache")
            return lineage.export(steps)
        return self.session.train(task(), lineage, lambda *point: self.on_point(stage, *point))

    def _views(self, frames: NDArray[np.int64]) -> Store:
        config, backbone = self.config, self.run.weights("backbone")
        jitter, batch = config.sae.colour_jitter, config.runtime.encode_batch
        key = digest(self.keys.output("encode"), config.data.holdout, jitter)
        store = Store(self.cache / "views" / key, cut(len(frames), _VIEW_SHARD_FRAMES))
        job = EncodeViews(backbone, self.episodes, frames, store, jitter, config.seed, batch)
        self._fill("views", store, job)
        return store

    def _fill(self, label: str, store: Store, job: Any, runs_model: bool = True) -> None:
        if missing := store.missing():
            job = Shared(job, store)
            self.session.work(label, job, missing, len(store.spans), runs_model=runs_model)
        elif label not in self.run.finished:
            notice(f"{label:<9} taken from the cache")
