"""The cached outputs of the stages. Each is made when first asked for, from what it needs."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.engine.collect import collected, held_out, set_names, shares
from swm_ray.engine.context import Context
from swm_ray.hashing import digest
from swm_ray.seeds import derive_seed
from swm_ray.storage.files import write_bytes
from swm_ray.swm.imagination import imagination
from swm_ray.swm.jobs import patches
from swm_ray.swm.jobs.compress import Compress, CompressTask
from swm_ray.swm.jobs.dynamics import DynamicsTask
from swm_ray.swm.jobs.encode import Encode, EncodeViews, Restyling
from swm_ray.swm.jobs.explore import Explore
from swm_ray.swm.jobs.proposal import ProposalTask
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.jobs.robust import RobustTask
from swm_ray.swm.jobs.route import FitRoute
from swm_ray.swm.jobs.sae import SaeTask, Sparsify
from swm_ray.swm.jobs.subgoals import SubgoalTask
from swm_ray.swm.restyling import find_scenery
from swm_ray.swm.rounds import in_round, round_key, round_name
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import StoredBackbone, load_world_model

_VIEW_SHARD_FRAMES = 128
_SCENERY_FRAMES = 128
_MORE_IMAGINED = 3  # episodes, where no simulator shows plans


class Artifacts:
    """Of the episodes that there are after so many rounds."""

    def __init__(self, context: Context, rounds: int = 0) -> None:
        self.context, self.run, self.keys = context, context.run, context.keys
        self.config: SwmConfig = context.config
        self.rounds, data = rounds, self.config.data
        self._later = {data.episodes_after(n): round_key(context, n + 1) for n in range(rounds)}

    @cached_property
    def episodes(self) -> EpisodeStore:
        first, data = self.context.once(collected), self.config.data
        if not self.rounds:
            return first
        spans = cut(data.episodes_after(self.rounds), data.shard_episodes)
        if (store := EpisodeStore(first.root, spans, self._later)).missing():
            before = Artifacts(in_round(self.context, self.rounds), self.rounds - 1)
            given = self.run.path, self.rounds, before._recorded, before.latents
            self.context.fill(round_name(self.rounds), store, Explore(before.config, store, *given))
        return store

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        return held_out(self.run, self.config)[: self.config.data.episodes_after(self.rounds)]

    @cached_property
    def features(self) -> Store:
        # A shard of features serves any number of episodes.
        return self._encoded("encode", self.keys.output("encode", without="data.episodes"))

    @cached_property
    def restyled_features(self) -> Store:
        """In the first of each frame's new looks, which the SAE also sees."""
        return self._restyled(0)

    @cached_property
    def codes(self) -> Store:
        return self._sparsified(self.keys.output("sae"), lambda: self.features)

    @cached_property
    def latents(self) -> Store:
        store = self._store("latents", self.keyed_by_compressor(self.keys.output("compress")))
        if store.missing():
            job = Compress(self.run.weights("compress"), self._inputs, store)
            self.context.fill("compress", store, job, "latents")
        return store

    def keyed_by_compressor(self, key: str) -> str:
        return digest(key, self.run.weights_digest("compress"))

    def keyed_by_sae(self, key: str, dense: bool | None = None) -> str:
        """By its weights themselves: another count of workers trains to other last bits."""
        weights = self.run.weights_digest("sae") if self.config.dynamics.sparse else dense
        return digest(key, weights, *self._later.values())

    def sae_task(self) -> SaeTask:
        config, features = self.config, self.features
        task = SaeTask.of(
            config, self.episodes, self.held_out, features, self._views, self._recorded.shares
        )
        task.restyled = self.restyled_features if config.robust.enabled else None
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

    def robust_task(self) -> RobustTask:
        config, sparse, weights = self.config, self.config.dynamics.sparse, self.run.weights
        restyled = [self._restyled_inputs(look) for look in range(config.robust.looks)]
        data = self._recorded, self._inputs, restyled, self.latents, weights("compress")
        return RobustTask(config.robust, config.seed, *data, weights("sae") if sparse else None)

    def subgoal_task(self) -> SubgoalTask:
        return SubgoalTask(self.config.subgoals, self.config.seed, self._recorded, self.latents)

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

    def _store(self, kind: str, key: str) -> Store:
        """With a row for each frame. Each round's rows serve all later rounds."""
        later = {first: digest(key, episodes) for first, episodes in self._later.items()}
        return Store(self.context.cache / kind / key, self.episodes.spans, later)

    def _encoded(
        self, stage: str, key: str, restyling: Restyling | None = None, label: str = ""
    ) -> Store:
        store, config = self._store("features", key), self.config
        how = config.runtime.encode_batch, config.precision, restyling
        self.context.fill(stage, store, Encode(self.backbone, self.episodes, store, *how), label)
        return store

    @cached_property
    def _scenery(self) -> torch.Tensor:
        first = Artifacts(self.context)._recorded
        rows = first.index(1, held=False).sample(_SCENERY_FRAMES, self.config.seed)
        images = self.backbone.load().resize(torch.from_numpy(first.episodes.frames(rows)))
        return find_scenery(images)

    def _restyled(self, look: int) -> Store:
        how = Restyling(self._scenery, derive_seed(self.config.seed, "restyle", look))
        stage, label = ("robust", f"look {look + 1}") if look else ("restyle", "")
        return self._encoded(stage, digest(self.keys.output("restyle"), look), how, label)

    def _restyled_inputs(self, look: int) -> Store:
        features = partial(self._restyled, look)
        if not self.config.dynamics.sparse:
            return features()
        key = digest(self.keys.output("sae"), "restyled", look)
        return self._sparsified(key, features, "robust")

    def _sparsified(self, key: str, features: Callable[[], Store], stage: str = "sae") -> Store:
        if (store := self._store("codes", digest(key, self.run.weights_digest("sae")))).missing():
            job = Sparsify(self.run.weights("sae"), self.episodes, features(), store, self.held_out)
            self.context.fill(stage, store, job, "codes")
        return store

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
