"""Fitting the route to a bounded sample of the training episodes' transitions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import WindowIndex
from swm_ray.errors import RunError
from swm_ray.planning.route_fit import fit_route
from swm_ray.report.frames import as_picture
from swm_ray.seeds import derive_seed
from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.settings import SwmConfig
from swm_ray.training.precision import device_name
from swm_ray.training.tensors import save_model

_VALUES_AT_ONCE = 2**23
_PICTURE_HEIGHT = 64


@dataclass(frozen=True)
class FitRoute:
    config: SwmConfig
    episodes: EpisodeStore
    held_out: NDArray[np.bool_]
    inputs: Store  # codes, or tokens where there is no SAE
    routes: Store  # whose one shard is the route's bundle

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        # Apple's GPU has no float64.
        device, seed = (
            prepare_torch(shape._replace(mps=False)),
            derive_seed(self.config.seed, "route"),
        )

        def fit(shard: int) -> None:
            rows, numbers = np.unique(self._samples(seed), return_inverse=True)
            first = self._read(rows[:1], device)
            parts = cut(len(rows), max(1, _VALUES_AT_ONCE // first.numel()))

            def batches() -> Iterator[torch.Tensor]:
                return (self._read(rows[part], device) for part in parts)

            def pictures(chosen: NDArray[np.int64]) -> NDArray[np.uint8]:
                frames = (self.episodes.frames([row])[0] for row in rows[chosen])
                return np.stack([np.array(as_picture(frame, _PICTURE_HEIGHT)) for frame in frames])

            route = fit_route(self.config.route, batches, torch.from_numpy(numbers), pictures, seed)
            counts = {"transitions": len(numbers), "landmarks": route.sizes.landmarks}
            metrics = counts | {"connected": route.connected()}
            save_model(
                self.routes.path(shard), route, metrics=metrics, device=device_name(first.device)
            )

        return fit

    def _samples(self, seed: int) -> NDArray[np.int64]:
        """Frame numbers [E, 3]: two that are a model step apart, and any of their episode."""
        frameskip = self.config.dynamics.frameskip
        gap = frameskip // self.episodes.stride
        index = WindowIndex.of(self.episodes.lengths, ~self.held_out, gap + 1)
        if not index.total:
            raise RunError(
                f"no training episode lasts one model step of {frameskip} steps. "
                "Lower dynamics.frameskip"
            )
        rng, count = np.random.default_rng(seed), min(self.config.route.transitions, index.total)
        episodes, firsts = index.locate(rng.choice(index.total, count, replace=False))
        others = self.episodes.first_frames[episodes] + rng.integers(
            self.episodes.lengths[episodes]
        )
        return np.stack([firsts, firsts + gap, others], axis=1)

    def _read(self, rows: NDArray[np.int64], device: torch.device) -> torch.Tensor:
        def gather(name: str) -> torch.Tensor:
            return torch.from_numpy(self.inputs.gather(name, rows)).to(device)

        if not self.config.dynamics.sparse:
            return gather("tokens").float().flatten(1)
        codes = SparseCodes(gather("indices"), gather("values").float(), self.config.sae.latents)
        return codes.to_dense().flatten(1)
