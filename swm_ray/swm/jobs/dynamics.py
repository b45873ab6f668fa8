"""Training the dynamics on windows of codes, or of tokens in the dense regime."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store
from swm_ray.data.splits import Shares, WindowIndex
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes
from swm_ray.swm.dynamics.compact import COMPACT_WIDTH, CompactDynamics
from swm_ray.swm.dynamics.objective import (
    DynamicsObjective,
    StoredWindows,
    dense_visual,
    own_loss,
    rollout_errors,
)
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.settings import DynamicsConfig, SaeConfig
from swm_ray.training.muon import muon_and_adam
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast
from swm_ray.training.read_ahead import ReadAheadTask
from swm_ray.training.task import TINY_PRODUCT, to_device

_VISUAL_SAMPLES = 1024
_VALIDATION_BATCHES = 8
_ROLLOUT_STEPS = 5


@dataclass
class DynamicsTask(ReadAheadTask[Dynamics]):
    config: DynamicsConfig
    seed: int
    episodes: EpisodeStore
    inputs: Store  # codes, or tokens where there is no SAE
    sae: SaeConfig | None
    held: NDArray[np.bool_]  # whether each episode is held out
    latents: Store | None = None  # which the compact model trains on
    shares: Shares | None = None
    sets: NDArray[np.str_] | None = None  # of each episode, if there are several
    name: str = "dynamics"

    @property
    def compiles(self) -> bool:
        """At the paper's width, `full`'s compiled update ends in an illegal memory access."""
        return self.config.regime != "full"

    @property
    def is_tiny(self) -> bool:
        config = self.config
        product = config.batch * (config.width or COMPACT_WIDTH) ** 2
        return self.latents is not None and product <= TINY_PRODUCT

    def build(self) -> Dynamics:
        rng = self.stream("normalisers")
        index = self._recorded.index(self.config.window_frames, held=False)
        self._recorded.index(self.config.window_frames, held=True)
        actions, proprio = self._recorded.samples(rng)

        _, patches, width = self.inputs.array(0, self._values).shape
        channels, top_k = (self.sae.latents, self.sae.top_k) if self.sae else (width, None)
        facts = self.episodes.facts(0)
        first = facts["choices"][0] if facts["choices"] else None
        latent = self.latents.array(0, "latents").shape[1] if self.latents else None
        numbers = actions.shape[1], proprio.shape[1]
        sizes = DynamicsSizes(patches, channels, top_k, *numbers, first, latent)
        model: Dynamics = self.config.component.bind()(self.config, sizes)
        model.action_bounds.copy_(torch.tensor(facts["action_bounds"]))
        model.action_scale.set(actions.mean(dim=0), actions.std(dim=0))
        if sizes.proprio:
            model.proprio_scale.set(proprio.mean(dim=0), proprio.std(dim=0))
        if self.config.standardise:
            moments = torch.zeros(2, patches, channels, dtype=torch.float64)
            for part in rng.integers(index.total, size=(_VISUAL_SAMPLES // 16, 16)):
                visual = dense_visual(*self._codes(index.locate(part)[1]), channels)
                moments += torch.stack([visual.sum(dim=0), visual.square().sum(dim=0)])
            mean, square = moments / _VISUAL_SAMPLES
            model.visual_scale.set(mean, (square - mean.square()).mean().clamp_min(0).sqrt())
        if self.latents and isinstance(model, CompactDynamics):
            pairs = self._recorded.pairs(rng, 4 * _VISUAL_SAMPLES)
            model.scale.fit(self._gather(self.latents, "latents", pairs))
        return model

    def objective(self, model: Dynamics, workers: Workers) -> nn.Module:
        return DynamicsObjective(model)

    def optimisers(self, model: Dynamics) -> list[torch.optim.Optimizer]:
        return muon_and_adam(model, self.config.weight_decay, self.config.optimiser == "muon")

    def read(self, steps: range, workers: Workers) -> StoredWindows:
        index, size = self._training_index, self.config.batch
        drawn = (self.stream(f"batch {step}").integers(index.total, size=size) for step in steps)
        windows = np.concatenate([one[workers.rows(size)] for one in drawn])
        return self._read(index, windows, self.config.window_frames)

    def validate(self, model: Dynamics, device: torch.device) -> dict[str, float]:
        metrics = self._measure(model, device)
        for name in dict.fromkeys(() if self.sets is None else self.sets):
            alone = replace(self, held=self.held & (self.sets == name), shares=None)
            alone.precision = self.precision
            metrics |= {f"{k}_on_{name}": v for k, v in alone._measure(model, device).items()}
        return metrics

    def start_from(self, model: Dynamics, weights: dict[str, Tensor]) -> None:
        """Plans must stay legal in this run's environment. Numbers that are not read may differ."""
        kept = ("action_bounds", *["proprio_scale."] * (not self.config.proprio))
        own = {key: value for key, value in model.state_dict().items() if key.startswith(kept)}
        super().start_from(model, weights | own)

    def _measure(self, model: Dynamics, device: torch.device) -> dict[str, float]:
        """The loss, and a rollout's error as a share of the error of predicting no change."""
        longest = self.episodes.lengths[self.held].max()
        seen = self.config.history if self.latents else 1
        frames = min(seen + _ROLLOUT_STEPS, (longest - 1) // self._recorded.gap + 1)
        with autocast(device, self.precision):
            short, long = (self._held_out(n, device) for n in (self.config.window_frames, frames))
            losses = [own_loss(model, one.window(model)).value for one in short]
            errors = [rollout_errors(model, one.window(model), seen) for one in long]
        rollout, unchanged = torch.stack(errors).sum(dim=0)
        return {
            "loss": torch.stack(losses).mean().item(),
            "rollout_error": (rollout / unchanged.clamp_min(1e-12)).item(),
        }

    def _held_out(self, frames: int, device: torch.device) -> Iterator[StoredWindows]:
        index = self._recorded.index(frames, held=True)
        shape = (_VALIDATION_BATCHES, self.config.batch)
        for windows in self.stream("validation").integers(index.total, size=shape):
            yield to_device(self._read(index, windows, frames), device)

    def _read(self, index: WindowIndex, windows: NDArray[np.int64], frames: int) -> StoredWindows:
        episodes, firsts = index.locate(windows)
        rows = self._recorded.rows(firsts, frames)
        return StoredWindows(
            *(
                (self._gather(self.latents, "latents", rows), None)
                if self.latents
                else self._codes(rows)
            ),
            self._gather(self.episodes, "proprio", rows),
            self._recorded.actions(episodes, firsts, frames - 1),
        )

    def _codes(self, rows: NDArray[np.int64]) -> tuple[Tensor, Tensor | None]:
        indices = self._gather(self.inputs, "indices", rows) if self.sae else None
        return self._gather(self.inputs, self._values, rows), indices

    @staticmethod
    def _gather(store: Store, name: str, rows: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(store.gather(name, rows))

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self._recorded.index(self.config.window_frames, held=False)

    @property
    def _recorded(self) -> Recorded:
        return Recorded(self.episodes, self.held, self.config.frameskip, self.shares)

    @property
    def _values(self) -> str:
        return "values" if self.sae else "tokens"
