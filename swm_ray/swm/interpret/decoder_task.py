"""Training the image decoder on the true tokens of an analysis's training clips."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from swm_ray.data.shards import Store
from swm_ray.seeds import derive_seed
from swm_ray.swm.decoder import DecoderObjective, ImageDecoder
from swm_ray.swm.interpret.clips import Clips, Rows
from swm_ray.swm.interpret.settings import DecoderConfig
from swm_ray.training.objective import Workers
from swm_ray.training.task import TrainingTask, to_device

_MEASURED_FRAMES = 512
_FRAMES_AT_ONCE = 64


class Pairs(NamedTuple):
    tokens: Tensor
    frames: Tensor

    @classmethod
    def read(cls, clips: Clips, rows: Rows) -> "Pairs":
        return cls(*(torch.from_numpy(clips.read(name, rows)) for name in ("tokens", "pictures")))


@dataclass
class DecoderTask(TrainingTask[ImageDecoder]):
    config: DecoderConfig
    seed: int
    training: Store
    held_out: Store
    views: int = 1
    name: str = "decoder"

    def build(self) -> ImageDecoder:
        tokens, frames = Pairs.read(self._clips, self._clips.shuffled(_MEASURED_FRAMES))
        _, patches, width = tokens.shape
        model = ImageDecoder(self.config, round((patches / self.views) ** 0.5), width, self.views)
        model.calibrate(tokens.float(), frames)
        return model

    def objective(self, model: ImageDecoder, workers: Workers) -> nn.Module:
        return DecoderObjective(model)

    def optimisers(self, model: ImageDecoder) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(model.parameters(), fused=True)]

    def batch(self, step: int, workers: Workers) -> Pairs:
        rng = np.random.default_rng(derive_seed(self.seed, self.name, step))
        size = self.config.batch
        return Pairs.read(self._clips, rng.choice(self._clips.rows, size)[workers.rows(size)])

    def validate(self, model: ImageDecoder, device: torch.device) -> dict[str, float]:
        clips = Clips(self.held_out)
        pairs = to_device(Pairs.read(clips, clips.shuffled(_MEASURED_FRAMES)), device)
        parts = (part.split(_FRAMES_AT_ONCE) for part in pairs)
        return {"loss": torch.cat([*map(DecoderObjective(model).errors, *parts)]).mean().item()}

    @cached_property
    def _clips(self) -> Clips:
        return Clips(self.training)
