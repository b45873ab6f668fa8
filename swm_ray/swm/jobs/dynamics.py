"""Training the dynamics on windows of codes, or of tokens in the dense regime."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store
from swm_ray.data.splits import WindowIndex
from swm_ray.errors import RunError
from swm_ray.seeds import derive_seed
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes
from swm_ray.swm.dynamics.objective import (
    DynamicsObjective,
    StoredWindows,
    own_loss,
    rollout_errors,
)
from swm_ray.swm.settings import DynamicsConfig, SaeConfig
from swm_ray.training.muon import muon
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast
from swm_ray.training.read_ahead import ReadAhead
from swm_ray.training.task import TrainingTask, to_device

_NUMBER_SAMPLES = 65_536  # of actions and proprioception, for their normalisers
_VISUAL_SAMPLES = 1024
_VALIDATION_BATCHES = 8
_ROLLOUT_STEPS = 5


@dataclass
class DynamicsTask(TrainingTask[Dynamics]):
    config: DynamicsConfig
    seed: int
    episodes: EpisodeStore
    inputs: Store  # codes, or tokens where there is no SAE
    sae: SaeConfig | None
    held: NDArray[np.bool_]  # whether each episode is held out
    name: str = "dynamics"

    @property
    def compiles(self) -> bool:
        """At the paper's width, `full`'s compiled update ends in an illegal memory access."""
        return self.config.regime != "full"

    def build(self) -> Dynamics:
        rng = self._stream("normalisers")
        index = self._index(self.config.window_frames, held=False)
        self._index(self.config.window_frames, held=True)
        rows = self._index(2, held=False, gap=1)
        episodes, frames = rows.locate(rng.integers(rows.total, size=_NUMBER_SAMPLES))
        steps = (frames - episodes) * self.episodes.stride + rng.integers(
            self.episodes.stride, size=len(frames)
        )
        actions = torch.from_numpy(self.episodes.gather("actions", steps))
        proprio = torch.from_numpy(self.episodes.gather("proprio", frames))

        _, patches, width = self.inputs.array(0, self._values).shape
        channels, top_k = (self.sae.latents, self.sae.top_k) if self.sae else (width, None)
        facts = self.episodes.facts(0)
        first = facts["choices"][0] if facts["choices"] else None
        sizes = DynamicsSizes(patches, channels, top_k, actions.shape[1], proprio.shape[1], first)
        model: Dynamics = self.config.component.bind()(self.config, sizes)
        model.action_bounds.copy_(torch.tensor(facts["action_bounds"]))
        model.action_scale.set(actions.mean(dim=0), actions.std(dim=0))
        if sizes.proprio:
            model.proprio_scale.set(proprio.mean(dim=0), proprio.std(dim=0))
        if self.config.standardise:
            moments = torch.zeros(2, patches, channels, dtype=torch.float64)
            for part in rng.integers(index.total, size=(_VISUAL_SAMPLES // 16, 16)):
                visual = self._read(index, part, 1).visual(channels)[:, 0]
                moments += torch.stack([visual.sum(dim=0), visual.square().sum(dim=0)])
            mean, square = moments / _VISUAL_SAMPLES
            model.visual_scale.set(mean, (square - mean.square()).mean().clamp_min(0).sqrt())
        return model

    def objective(self, model: Dynamics, workers: Workers) -> nn.Module:
        return DynamicsObjective(model)

    def optimisers(self, model: Dynamics) -> list[torch.optim.Optimizer]:
        def is_matrix(weight: torch.Tensor) -> bool:
            return self.config.optimiser == "muon" and weight.ndim == 2 and min(weight.shape) > 1

        decay, matrices = self.config.weight_decay, [*filter(is_matrix, model.parameters())]
        others = [weight for weight in model.parameters() if not is_matrix(weight)]
        adam = [torch.optim.AdamW(others, weight_decay=decay, fused=True)] if others else []
        return [*adam, muon(matrices, decay)] if matrices else [*adam]

    def batch(self, step: int, workers: Workers) -> StoredWindows:
        return self._ahead.batch(step, workers)

    def read(self, steps: range, workers: Workers) -> StoredWindows:
        """Those steps' batches, joined."""
        index, size = self._training_index, self.config.batch
        drawn = (self._stream(f"batch {step}").integers(index.total, size=size) for step in steps)
        windows = np.concatenate([one[workers.rows(size)] for one in drawn])
        return self._read(index, windows, self.config.window_frames)

    def validate(self, model: Dynamics, device: torch.device) -> dict[str, float]:
        """The loss, and a rollout's error as a share of the error of predicting no change."""
        longest = self.episodes.lengths[self.held].max()
        steps = min(_ROLLOUT_STEPS, (longest - 1) // self._gap)
        with autocast(device):
            short, long = (
                self._held_out(n, device) for n in (self.config.window_frames, steps + 1)
            )
            losses = [own_loss(model, one.window(model)).value for one in short]
            errors = [rollout_errors(model, one.window(model)) for one in long]
        rollout, unchanged = torch.stack(errors).sum(dim=0)
        return {
            "loss": torch.stack(losses).mean().item(),
            "rollout_error": (rollout / unchanged.clamp_min(1e-12)).item(),
        }

    def _held_out(self, frames: int, device: torch.device) -> Iterator[StoredWindows]:
        index = self._index(frames, held=True)
        shape = (_VALIDATION_BATCHES, self.config.batch)
        for windows in self._stream("validation").integers(index.total, size=shape):
            yield to_device(self._read(index, windows, frames), device)

    def _read(self, index: WindowIndex, windows: NDArray[np.int64], frames: int) -> StoredWindows:
        episodes, firsts = index.locate(windows)
        rows = firsts[:, None] + self._gap * np.arange(frames)
        # Each earlier episode has one frame, its last, that no action follows.
        first_steps = (firsts - episodes) * self.episodes.stride
        steps = first_steps[:, None] + np.arange((frames - 1) * self.config.frameskip)
        return StoredWindows(
            torch.from_numpy(self.inputs.gather(self._values, rows)),
            torch.from_numpy(self.inputs.gather("indices", rows)) if self.sae else None,
            torch.from_numpy(self.episodes.gather("proprio", rows)),
            torch.from_numpy(self.episodes.gather("actions", steps)),
        )

    def _index(self, frames: int, held: bool, gap: int | None = None) -> WindowIndex:
        span = (frames - 1) * (gap or self._gap) + 1
        index = WindowIndex.of(self.episodes.lengths, self.held == held, span)
        if not index.total:
            raise RunError(
                f"no {'held-out' if held else 'training'} episode lasts one window of "
                f"{(span - 1) * self.episodes.stride} steps. "
                "Lower dynamics.history or dynamics.frameskip"
            )
        return index

    def _stream(self, name: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, self.name, name))

    @cached_property
    def _ahead(self) -> ReadAhead:
        return ReadAhead(self.read)

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self._index(self.config.window_frames, held=False)

    @property
    def _gap(self) -> int:
        """Stored frames in one model step."""
        return self.config.frameskip // self.episodes.stride

    @property
    def _values(self) -> str:
        return "values" if self.sae else "tokens"
