"""Training the robust encoder to agree with the compressor across looks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import nn

from swm_ray.buckets.path import AnyPath
from swm_ray.data.shards import Store
from swm_ray.data.splits import WindowIndex
from swm_ray.sparse.codes import SparseCodes, Visual, as_dense
from swm_ray.swm.compact.compressor import Compressor
from swm_ray.swm.compact.robust import AgreementObjective, Restyled, RobustEncoder, kept_units
from swm_ray.swm.compact.settings import PLAIN_SHARE, RobustConfig
from swm_ray.swm.jobs.compress import read_visual
from swm_ray.swm.jobs.recorded import Numbers, Recorded
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.weights import load_model
from swm_ray.training.muon import muon_and_adam
from swm_ray.training.objective import Workers
from swm_ray.training.read_ahead import ReadAheadTask
from swm_ray.training.task import to_device

_FITTED_PATCHES = 2**15
_VALIDATION_BATCHES = 4


@dataclass
class RobustTask(ReadAheadTask[RobustEncoder]):
    config: RobustConfig
    seed: int
    recorded: Recorded
    plain: Store  # codes, or tokens where there is no SAE
    restyled: list[Store]  # the same of each frame's restyled copies
    latents: Store
    compressor: AnyPath
    sae: AnyPath | None
    name: str = "robust"

    def build(self) -> RobustEncoder:
        config, teacher = self.config, load_model(self.compressor, Compressor)
        sae = load_model(self.sae, SparseAutoencoder) if self.sae else None
        width = len(sae.pre_bias) if sae else teacher.sizes.channels
        sizes = replace(teacher.sizes, components=min(width, config.components))
        count = max(_FITTED_PATCHES // (sizes.rows * sizes.columns), 64)
        rows = self._draw(self._training_index, "components", count)
        plain, restyled = (
            read_visual(store, rows, sizes, torch.device("cpu"))
            for store in (self.plain, self.restyled[0])
        )
        model = RobustEncoder(config, teacher.config, sizes)
        kept = kept_units(as_dense(plain), as_dense(restyled), config.left_out)
        model.components.fit(_joined(plain, restyled), sae, kept)
        return model

    def objective(self, model: RobustEncoder, workers: Workers) -> nn.Module:
        return AgreementObjective(model, self.precision == "mixed")

    def optimisers(self, model: RobustEncoder) -> list[torch.optim.Optimizer]:
        return muon_and_adam(model, self.config.weight_decay)

    def read(self, steps: range, workers: Workers) -> Restyled:
        size = self.config.batch
        ours = workers.rows(size)
        rows = [self._draw(self._training_index, f"batch {step}", size)[ours] for step in steps]
        looks = np.where(np.arange(size) < PLAIN_SHARE * size, 0, self._new_looks(size))
        return self._read(np.concatenate(rows), np.tile(looks[ours], len(steps)))

    def validate(self, model: RobustEncoder, device: torch.device) -> dict[str, float]:
        index, size = self.recorded.index(1, held=True), self.config.batch
        objective = AgreementObjective(model, mixed=False)

        def loss(looks: Numbers) -> float:
            drawn = (self._draw(index, f"validation {n}", size) for n in range(_VALIDATION_BATCHES))
            batches = (to_device(self._read(one, looks), device) for one in drawn)
            return torch.stack([objective(batch).value for batch in batches]).mean().item()

        return {"loss": loss(self._new_looks(size)), "plain_loss": loss(np.zeros(size, int))}

    def _new_looks(self, count: int) -> Numbers:
        return 1 + np.arange(count) % len(self.restyled)

    def _draw(self, index: WindowIndex, stream: str, count: int) -> Numbers:
        return index.locate(self.stream(stream).integers(index.total, size=count))[1]

    def _read(self, rows: Numbers, looks: Numbers) -> Restyled:
        """Each frame in the look that is given for it, where 0 is the data's own."""

        def gather(name: str) -> torch.Tensor:
            plain = self.plain.gather(name, rows[looks == 0])
            mixed = np.empty((len(rows), *plain.shape[1:]), plain.dtype)
            mixed[looks == 0] = plain
            for look, store in enumerate(self.restyled, start=1):
                mixed[looks == look] = store.gather(name, rows[looks == look])
            return torch.from_numpy(mixed)

        latents = torch.from_numpy(self.latents.gather("latents", rows))
        if not self.sae:
            return Restyled(gather("tokens"), None, latents)
        return Restyled(gather("values"), gather("indices"), latents)

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self.recorded.index(1, held=False)


def _joined(first: Visual, second: Visual) -> Visual:
    if isinstance(first, SparseCodes) and isinstance(second, SparseCodes):
        indices, values = (
            torch.cat([getattr(one, part) for one in (first, second)])
            for part in ("indices", "values")
        )
        return SparseCodes(indices, values, first.latents)
    return torch.cat([as_dense(first), as_dense(second)])
