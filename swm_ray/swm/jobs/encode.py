"""The backbone's tokens of every frame, perhaps in a new look, and of two colourings of some."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.config.section import Precision
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store
from swm_ray.errors import RunError
from swm_ray.seeds import derive_seed
from swm_ray.swm.restyling import restyle
from swm_ray.swm.views import jitter_colour
from swm_ray.swm.weights import StoredBackbone
from swm_ray.training.precision import autocast, weights_device

_RESTYLED_AT_ONCE = 32  # fixed, so that a frame's look does not depend on runtime.encode_batch


def to_half(values: torch.Tensor) -> NDArray[np.float16]:
    half = values.half().cpu().numpy()
    if not np.isfinite(half).all():
        raise RunError("features are not finite in float16. Check the backbone's weights")
    return half


class Restyling(NamedTuple):
    scenery: torch.Tensor
    seed: int


@dataclass(frozen=True)
class Encode:
    backbone: StoredBackbone
    episodes: EpisodeStore
    features: Store
    batch: int
    precision: Precision = "mixed"
    restyling: Restyling | None = None

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        device = prepare_torch(shape)
        backbone = self.backbone.load().to(device)

        def encode(shard: int) -> None:
            with self.features.write(shard) as writer, torch.inference_mode():
                writer.facts["device"] = weights_device(backbone)
                batch = _RESTYLED_AT_ONCE if self.restyling else self.batch
                for number, frames in enumerate(self.episodes.shard_frames(shard, batch)):
                    images = backbone.resize(torch.from_numpy(frames).to(device))
                    if self.restyling:
                        scenery, seed = self.restyling
                        generator = torch.Generator().manual_seed(derive_seed(seed, shard, number))
                        images = restyle(images, scenery.to(device), generator)
                    # Beside a new look, bf16's rounding is nothing, so a CPU may use it too.
                    with autocast(device, self.precision, cpu_too=bool(self.restyling)):
                        writer.append("tokens", to_half(backbone.tokens(images)))

        return encode


@dataclass(frozen=True)
class EncodeViews:
    backbone: StoredBackbone
    episodes: EpisodeStore
    frames: NDArray[np.int64]  # the spans of `views` index these frame numbers
    views: Store
    jitter: float
    seed: int
    batch: int
    precision: Precision = "mixed"

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        device = prepare_torch(shape)
        backbone = self.backbone.load().to(device)

        def encode(shard: int) -> None:
            span = self.views.spans[shard]
            with (
                self.views.write(shard) as writer,
                torch.inference_mode(),
                autocast(device, self.precision),
            ):
                for first in span[:: self.batch]:
                    rows = self.frames[first : min(first + self.batch, span.stop)]
                    images = backbone.resize(
                        torch.from_numpy(self.episodes.frames(rows)).to(device)
                    )
                    pairs = torch.cat(
                        [self._two_views(*one) for one in zip(images, rows, strict=True)]
                    )
                    tokens = backbone.tokens(pairs).unflatten(0, (-1, 2))
                    writer.append("tokens", to_half(tokens.transpose(1, 2)))

        return encode

    def _two_views(self, image: torch.Tensor, frame: int) -> torch.Tensor:
        generator = torch.Generator().manual_seed(derive_seed(self.seed, "views", int(frame)))
        return jitter_colour(image.expand(2, -1, -1, -1), self.jitter, generator)
