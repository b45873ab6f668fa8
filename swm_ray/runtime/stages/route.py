"""Fitting the route to a bounded sample of the training episodes' transitions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.config.swm import SwmConfig
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import WindowIndex, held_out
from swm_ray.errors import RunError
from swm_ray.report.frames import as_picture
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.worker import prepare_torch
from swm_ray.seeds import derive_seed
from swm_ray.sparse.codes import SparseCodes
from swm_ray.sparse.route_fit import fit_route
from swm_ray.weights import save_model

_VALUES_AT_ONCE = 2**23
_PICTURE_HEIGHT = 64


@dataclass(frozen=True)
class FitRoute:
    config: SwmConfig
    episodes: EpisodeStore
    inputs: Store  # codes, or tokens where there is no SAE
    routes: Store  # whose one shard is the route's bundle

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        device, seed = prepare_torch(shape), derive_seed(self.config.seed, "route")

        def fit(shard: int) -> None:
            rows, numbers = np.unique(self._transitions(seed), return_inverse=True)
            parts = cut(len(rows), max(1, _VALUES_AT_ONCE // self._read(rows[:1]).numel()))

            def batches() -> Iterator[torch.Tensor]:
                return (self._read(rows[part]).to(device) for part in parts)

            def pictures(chosen: NDArray[np.int64]) -> NDArray[np.uint8]:
                frames = (self.episodes.frames([row])[0] for row in rows[chosen])
                return np.stack([np.array(as_picture(frame, _PICTURE_HEIGHT)) for frame in frames])

            route = fit_route(self.config.route, batches, torch.from_numpy(numbers), pictures, seed)
            save_model(self.routes.path(shard), route, transitions=len(numbers))

        return fit

    def _transitions(self, seed: int) -> NDArray[np.int64]:
        """Frame numbers [E, 2], one model step apart."""
        data, frameskip = self.config.data, self.config.dynamics.frameskip
        gap, held = frameskip // self.episodes.stride, held_out(range(data.episodes), data.holdout)
        index = WindowIndex.of(self.episodes.lengths, ~held, gap + 1)
        if not index.total:
            raise RunError(
                f"no training episode lasts one model step of {frameskip} steps. "
                "Lower dynamics.frameskip"
            )
        count = min(self.config.route.transitions, index.total)
        _, firsts = index.locate(np.random.default_rng(seed).choice(index.total, count, False))
        return firsts[:, None] + np.array([0, gap])

    def _read(self, rows: NDArray[np.int64]) -> torch.Tensor:
        def gather(name: str) -> torch.Tensor:
            return torch.from_numpy(self.inputs.gather(name, rows))

        if not self.config.dynamics.sparse:
            return gather("tokens").float().flatten(1)
        codes = SparseCodes(gather("indices"), gather("values").float(), self.config.sae.latents)
        return codes.to_dense().flatten(1)
