"""Training the SAE on patches of training episodes, and coding every frame with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import Shares, WindowIndex
from swm_ray.log import notice
from swm_ray.seeds import derive_seed
from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.jobs.encode import to_half
from swm_ray.swm.jobs.patches import BlockReader
from swm_ray.swm.reconstruction import ReconstructionSums
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective
from swm_ray.swm.settings import SaeConfig, SwmConfig
from swm_ray.swm.weights import load_model
from swm_ray.training.objective import Workers
from swm_ray.training.read_ahead import ReadAheadTask

_CALIBRATION_PATCHES = 4096
_PATCHES_AT_ONCE = 4096
_VALIDATION_PATCHES = 16_384
_ADAM_EPSILON = 6.25e-10


@dataclass
class SaeTask(ReadAheadTask[SparseAutoencoder]):
    config: SaeConfig
    seed: int
    features: Store
    views: Store | None
    training_frames: NDArray[np.int64]
    held_out_frames: NDArray[np.int64]  # in random order
    sample: Store | None = None  # the training frames' patches, where the features are large
    restyled: Store | None = None  # which then gives every other patch
    name: str = "sae"

    @classmethod
    def of(
        cls,
        config: SwmConfig,
        episodes: EpisodeStore,
        held: NDArray[np.bool_],
        features: Store,
        views_of: Callable[[NDArray[np.int64]], Store],
        shares: Shares | None = None,
    ) -> Self:
        """The training set is a seeded sample of whole frames. The first of them get views."""
        sae, seed = config.sae, derive_seed(config.seed, "sae frames")
        count = sae.patches and math.ceil(sae.patches / features.array(0, "tokens").shape[1])
        frames = WindowIndex.of(episodes.lengths, ~held, span=1).sample(count, seed)
        if count and len(frames) < count:
            notice(f"warning: sae.patches asks for {count} frames, and training has {len(frames)}")
        if shares:
            index = WindowIndex.of(episodes.lengths, ~held, 1, shares)
            drawn = np.random.default_rng(seed).integers(index.total, size=len(frames))
            frames = index.locate(drawn)[1]
        others = WindowIndex.of(episodes.lengths, held, span=1).sample(None, seed)
        views = views_of(frames[: sae.view_frames]) if sae.contrastive_weight else None
        return cls(sae, config.seed, features, views, frames, others)

    def build(self) -> SparseAutoencoder:
        tokens = self._draw(self.features, _CALIBRATION_PATCHES, Workers(), ["calibration"]).float()
        model = SparseAutoencoder(tokens.shape[1], self.config.latents, self.config.top_k)
        model.calibrate(tokens)
        return model

    def objective(self, model: SparseAutoencoder, workers: Workers) -> nn.Module:
        return SaeObjective(model, self.config, workers)

    def optimisers(self, model: SparseAutoencoder) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(model.parameters(), eps=_ADAM_EPSILON, fused=True)]

    def read(self, steps: range, workers: Workers) -> SaeBatch:
        pairs = self.config.view_batch or self.config.batch
        tokens = self._batches("tokens", self.config.batch, steps, workers)
        if self.restyled:
            streams, batch = [f"restyled {step}" for step in steps], self.config.batch
            chosen = torch.arange(batch)[workers.rows(batch)].repeat(len(steps)) % 2 == 1
            tokens[chosen] = self._draw(self.restyled, batch, workers, streams)[chosen].view_as(
                tokens[chosen]
            )
        return SaeBatch(
            tokens, self._batches("views", pairs, steps, workers) if self.views else None
        )

    def _batches(self, name: str, count: int, steps: range, workers: Workers) -> Tensor:
        store = self.views if name == "views" else self.sample or self.features
        assert store
        if not self.sample:
            return self._draw(store, count, workers, [f"{name} {step}" for step in steps])
        if name not in self._readers:
            self._readers[name] = BlockReader(store, count, lambda n: self.stream(f"{name} {n}"))
        parts = [self._readers[name].read(step, workers.rows(count)) for step in steps]
        return torch.from_numpy(np.concatenate(parts) if len(parts) > 1 else parts[0])

    @cached_property
    def _readers(self) -> dict[str, BlockReader]:
        return {}

    def validate(self, model: SparseAutoencoder, device: torch.device) -> dict[str, float]:
        patches = self.features.array(0, "tokens").shape[1]
        rows = self.held_out_frames[: max(2, _VALIDATION_PATCHES // patches)]

        def sums(part: range) -> ReconstructionSums:
            tokens = torch.from_numpy(self.features.gather("tokens", rows[part])).to(device).float()
            return ReconstructionSums.of(model, tokens, model.encode(tokens))

        parts = cut(len(rows), max(1, _PATCHES_AT_ONCE // patches))
        return reduce(ReconstructionSums.plus, map(sums, parts)).metrics()

    def constrain_gradients(self, model: SparseAutoencoder) -> None:
        model.project_decoder_gradient()

    def constrain_weights(self, model: SparseAutoencoder) -> None:
        model.renormalise_decoder()

    def _draw(self, store: Store, count: int, workers: Workers, streams: list[str]) -> Tensor:
        """This worker's share of `count` patches from each stream."""
        frames = int(store.starts("tokens")[-1]) if store is self.views else self.training_frames
        per_frame, ours = store.array(0, "tokens").shape[1], workers.rows(count)
        rows, patches = [], []
        for stream in streams:
            rng = self.stream(stream)
            rows.append(rng.choice(frames, count)[ours])
            patches.append(rng.integers(per_frame, size=count)[ours])
        return torch.from_numpy(store.gather("tokens", np.hstack(rows), np.hstack(patches)))


@dataclass(frozen=True)
class Sparsify:
    """Stores codes as indices and values, with each shard's sums over its held-out frames."""

    sae: AnyPath
    episodes: EpisodeStore
    features: Store
    codes: Store
    held_out: NDArray[np.bool_]

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        device = prepare_torch(shape)
        sae = load_model(self.sae, SparseAutoencoder).to(device)
        index_type = np.int16 if sae.latents <= 2**15 else np.int32

        def sparsify(shard: int) -> None:
            stored = self.features.array(shard, "tokens")
            chosen = self.held_out[self.episodes.spans[shard]]
            is_held = np.repeat(chosen, self.episodes.array(shard, "lengths"))
            size, total = max(1, _PATCHES_AT_ONCE // stored.shape[1]), None
            with self.codes.write(shard) as writer, torch.inference_mode():
                for first in range(0, len(stored), size):
                    tokens = torch.tensor(stored[first : first + size], device=device).float()
                    codes = sae.encode(tokens)
                    writer.append("indices", codes.indices.cpu().numpy().astype(index_type))
                    writer.append("values", to_half(codes.values))
                    held = torch.tensor(is_held[first : first + size], device=device)
                    part = SparseCodes(codes.indices[held], codes.values[held], sae.latents)
                    sums = ReconstructionSums.of(sae, tokens[held], part)
                    total = total.plus(sums) if total else sums
                assert total is not None
                for name, values in total._asdict().items():
                    writer.append(f"held_out_{name}", values[None])

        return sparsify


def held_out_metrics(codes: Store) -> dict[str, float]:
    """Over every frame of every held-out episode."""
    shards = (
        ReconstructionSums(
            *(codes.array(shard, f"held_out_{n}")[0] for n in ReconstructionSums._fields)
        )
        for shard in range(len(codes.spans))
    )
    return reduce(ReconstructionSums.plus, shards).metrics()
