"""Training the compressor on pairs of frames, and storing every frame's latent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import WindowIndex
from swm_ray.sparse.codes import SparseCodes, Visual
from swm_ray.swm.compact.compressor import Compressor, CompressorSizes
from swm_ray.swm.compact.losses import CompressorObjective, FramePairs
from swm_ray.swm.compact.settings import CompressConfig
from swm_ray.swm.jobs.recorded import Numbers, Recorded
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.weights import load_model
from swm_ray.training.muon import muon_and_adam
from swm_ray.training.objective import Workers
from swm_ray.training.read_ahead import ReadAheadTask
from swm_ray.training.standardiser import Standardiser
from swm_ray.training.task import to_device

_FITTED_PATCHES = 2**16
_PATCHES_AT_ONCE = 2**13
_VALIDATION_BATCHES = 4
# What stays the same all through an episode tells its frames from those of others, so only
# negatives from the same episode make the latent follow what moves.
_PAIRS_AN_EPISODE = 4


def read_visual(
    inputs: Store, rows: Numbers, sizes: CompressorSizes, device: torch.device
) -> Visual:
    def gather(name: str) -> Tensor:
        return torch.from_numpy(inputs.gather(name, rows)).to(device)

    if sizes.top_k is None:
        return gather("tokens").float()
    return SparseCodes(gather("indices"), gather("values").float(), sizes.channels)


@dataclass
class CompressTask(ReadAheadTask[Compressor]):
    config: CompressConfig
    seed: int
    recorded: Recorded
    inputs: Store  # codes, or tokens where there is no SAE
    sae: AnyPath | None
    grid: tuple[int, int]
    views: int = 1
    name: str = "compress"

    def build(self) -> Compressor:
        sae = load_model(self.sae, SparseAutoencoder) if self.sae else None
        width = len(sae.pre_bias) if sae else self.inputs.array(0, "tokens").shape[2]
        channels, top_k = (sae.latents, sae.top_k) if sae else (width, None)
        actions = self.recorded.frameskip * len(self._action_scale.mean)
        components = min(width, self.config.components)
        sizes = CompressorSizes(*self.grid, channels, top_k, components, actions, self.views)
        model, frames = (
            Compressor(self.config, sizes),
            _FITTED_PATCHES // (sizes.rows * sizes.columns),
        )
        rows = self.recorded.pairs(self.stream("components"), min(max(frames, 64), 4096))[:, 0]
        model.components.fit(read_visual(self.inputs, rows, sizes, torch.device("cpu")), sae)
        return model

    def objective(self, model: Compressor, workers: Workers) -> nn.Module:
        return CompressorObjective(model, workers)

    def optimisers(self, model: Compressor) -> list[torch.optim.Optimizer]:
        return muon_and_adam(model, self.config.weight_decay)

    def read(self, steps: range, workers: Workers) -> FramePairs:
        index, ours = self._training_index, workers.rows(self.config.batch)
        drawn = [self._draw(index, self.stream(f"batch {step}"))[ours] for step in steps]
        return self._read(index, np.concatenate(drawn))

    def validate(self, model: Compressor, device: torch.device) -> dict[str, float]:
        index, rng = self.recorded.index(2, held=True), self.stream("validation")
        objective = CompressorObjective(model, Workers())
        batches = (self._read(index, self._draw(index, rng)) for _ in range(_VALIDATION_BATCHES))
        found = [objective(to_device(batch, device)).metrics for batch in batches]
        return {name: torch.stack([one[name] for one in found]).mean().item() for name in found[0]}

    def _draw(self, index: WindowIndex, rng: np.random.Generator) -> Numbers:
        size = self.config.batch
        chosen = index.ends.searchsorted(rng.integers(index.total, size=size), side="right")
        places = chosen[np.arange(size) // _PAIRS_AN_EPISODE]
        return rng.integers(np.append(0, index.ends)[places], index.ends[places])

    def _read(self, index: WindowIndex, windows: Numbers) -> FramePairs:
        recorded, (episodes, firsts) = self.recorded, index.locate(windows)
        rows = recorded.rows(firsts, 2)
        has_past = firsts - recorded.gap >= recorded.episodes.first_frames[episodes]
        before, between = (
            self._action_scale(recorded.actions(episodes, at, 1)).flatten(1)
            for at in (firsts - recorded.gap * has_past, firsts)
        )
        return FramePairs(
            torch.from_numpy(self.inputs.gather("values" if self.sae else "tokens", rows)),
            torch.from_numpy(self.inputs.gather("indices", rows)) if self.sae else None,
            before * torch.from_numpy(has_past)[:, None],
            between,
        )

    @cached_property
    def _action_scale(self) -> Standardiser:
        actions, _ = self.recorded.samples(self.stream("normalisers"))
        scale = Standardiser(actions.shape[1:], actions.shape[1:])
        scale.set(actions.mean(dim=0), actions.std(dim=0))
        return scale

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self.recorded.index(2, held=False)


@dataclass(frozen=True)
class Compress:
    compressor: AnyPath
    inputs: Store
    latents: Store

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        device = prepare_torch(shape)
        model = load_model(self.compressor, Compressor).to(device)
        starts = self.inputs.starts("values" if model.sizes.top_k else "tokens")
        at_once = max(1, _PATCHES_AT_ONCE // model.positions.shape[1])

        def compress(shard: int) -> None:
            rows = np.arange(starts[shard], starts[shard + 1])
            with self.latents.write(shard) as writer, torch.inference_mode():
                for part in cut(len(rows), at_once):
                    visual = read_visual(self.inputs, rows[part], model.sizes, device)
                    writer.append("latents", model(visual).cpu().numpy())

        return compress
