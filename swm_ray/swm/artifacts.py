"""The cached outputs of the stages. Each is made when first asked for, from what it needs."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.engine.collect import collected, held_out, set_names, shares
from swm_ray.engine.context import Context
from swm_ray.hashing import digest
from swm_ray.storage.files import write_bytes
from swm_ray.swm.imagination import imagination
from swm_ray.swm.jobs import patches
from swm_ray.swm.jobs.compress import Compress, CompressTask
from swm_ray.swm.jobs.dynamics import DynamicsTask
from swm_ray.swm.jobs.encode import Encode, EncodeViews
from swm_ray.swm.jobs.proposal import ProposalTask
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.jobs.route import FitRoute
from swm_ray.swm.jobs.sae import SaeTask, Sparsify
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import StoredBackbone, load_world_model

_VIEW_SHARD_FRAMES = 128
_MORE_IMAGINED = 3  # episodes, where no simulator shows plans


class Artifacts:
    def __init__(self, context: Context) -> None:
        self.context, self.run, self.keys = context, context.run, context.keys
        self.config: SwmConfig = context.config

    @property
    def episodes(self) -> EpisodeStore:
        return self.context.once(collected)

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        return held_out(self.run, self.config)

    @cached_property
    def features(self) -> Store:
        # A shard of features serves any number of episodes.
        key = self.keys.output("encode", without="data.episodes")
        store = Store(self.context.cache / "features" / key, self.episodes.spans)
        backbone, batch = self.backbone, self.config.runtime.encode_batch
        job = Encode(backbone, self.episodes, store, batch, self.config.precision)
        self.context.fill("encode", store, job)
        return store

    @cached_property
    def codes(self) -> Store:
        key = self.keyed_by_sae(self.keys.output("sae"))
        store = Store(self.context.cache / "codes" / key, self.episodes.spans)
        if store.missing():
            sae = self.run.weights("sae")
            job = Sparsify(sae, self.episodes, self.features, store, self.held_out)
            self.context.fill("sae", store, job, "codes")
        return store

    @cached_property
    def latents(self) -> Store:
        key = self.keyed_by_compressor(self.keys.output("compress"))
        store = Store(self.context.cache / "latents" / key, self.episodes.spans)
        if store.missing():
            job = Compress(self.run.weights("compress"), self._inputs, store)
            self.context.fill("compress", store, job, "latents")
        return store

    def keyed_by_compressor(self, key: str) -> str:
        return digest(key, self.run.weights_digest("compress"))

    def keyed_by_sae(self, key: str, dense: bool | None = None) -> str:
        """By its weights themselves: another count of workers trains to other last bits."""
        return digest(key, self.run.weights_digest("sae") if self.config.dynamics.sparse else dense)

    def sae_task(self) -> SaeTask:
        config, features = self.config, self.features
        task = SaeTask.of(
            config, self.episodes, self.held_out, features, self._views, self._recorded.shares
        )
        if features.size("tokens") > patches.LARGE_BYTES:
            key = digest(
                self.keys.output("encode"),
                config.data.holdout,
                config.sae.patches,
                *config.data.weights,
            )
            task.sample = Store(self.context.cache / "patches" / key, features.spans)
            frames = np.sort(task.training_frames)
            job = patches.ShufflePatches(features, frames, task.sample, config.seed)
            self.context.fill("encode", task.sample, job, "patches", runs_model=False)
        return task

    def route(self) -> AnyPath:
        key = self.keyed_by_sae(self.keys.output("route"), dense=False)  # as 0.1.0 hashed it
        store = Store(self.context.cache / "route" / key, [range(1)])
        job = FitRoute(self.config, self.episodes, self.held_out, self._inputs, store)
        self.context.fill("route", store, job)
        return store.path(0)

    def dynamics_task(self) -> DynamicsTask:
        config, episodes = self.config, self.episodes
        sae = config.sae if config.dynamics.sparse else None
        latents = self.latents if config.compact else None
        data = episodes, self._inputs, sae, self.held_out, latents, self._recorded.shares
        return DynamicsTask(config.dynamics, config.seed, *data, set_names(self.run))

    def compress_task(self) -> CompressTask:
        config, backbone = self.config, self.backbone.load()
        sae = self.run.weights("sae") if config.dynamics.sparse else None
        data = self._recorded, self._inputs, sae, backbone.grid, backbone.views
        return CompressTask(config.compress, config.seed, *data)

    def proposal_task(self) -> ProposalTask:
        config, history = self.config, self.config.dynamics.history
        return ProposalTask(config.proposal, config.seed, self._recorded, self.latents, history)

    def draw_imagination(self) -> None:
        model = load_world_model(self.run, self.config, torch.device("cpu"))
        latents = self.latents if self.config.compact else None
        more = 0 if self.config.env.entry_point else _MORE_IMAGINED
        picture = imagination(model, self._recorded, self.features, latents, more)
        write_bytes(self.run.path / "imagination.png", picture)

    @property
    def _recorded(self) -> Recorded:
        frameskip = self.config.dynamics.frameskip
        return Recorded(self.episodes, self.held_out, frameskip, shares(self.run, self.config))

    @property
    def backbone(self) -> StoredBackbone:
        return StoredBackbone(self.run.weights("backbone"), self.config.backbone)

    @property
    def _inputs(self) -> Store:
        return self.codes if self.config.dynamics.sparse else self.features

    def _views(self, frames: NDArray[np.int64]) -> Store:
        config, backbone = self.config, self.backbone
        jitter, batch = config.sae.colour_jitter, config.runtime.encode_batch
        key = digest(self.keys.output("encode"), config.data.holdout, jitter, *config.data.weights)
        store = Store(self.context.cache / "views" / key, cut(len(frames), _VIEW_SHARD_FRAMES))
        job = EncodeViews(
            backbone, self.episodes, frames, store, jitter, config.seed, batch, config.precision
        )
        self.context.fill("encode", store, job, "views")
        return store
