"""Training the proposal by hindsight: what an episode reached later was its goal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import nn

from swm_ray.data.shards import Store
from swm_ray.data.splits import WindowIndex
from swm_ray.swm.compact.proposal import (
    Hindsight,
    LearnedProposal,
    ProposalObjective,
    ProposalSizes,
)
from swm_ray.swm.compact.settings import ProposalConfig
from swm_ray.swm.jobs.recorded import Numbers, Recorded
from swm_ray.training.muon import muon_and_adam
from swm_ray.training.objective import Workers
from swm_ray.training.read_ahead import ReadAheadTask
from swm_ray.training.task import TINY_PRODUCT, to_device

_SAMPLES = 4096  # for the normalisers, and for validation


@dataclass
class ProposalTask(ReadAheadTask[LearnedProposal]):
    config: ProposalConfig
    seed: int
    recorded: Recorded
    latents: Store
    history: int
    name: str = "proposal"

    @property
    def is_tiny(self) -> bool:
        return self.config.batch * self.config.hidden**2 <= TINY_PRODUCT

    def build(self) -> LearnedProposal:
        rng, recorded = self.stream("normalisers"), self.recorded
        actions, _ = recorded.samples(rng)
        pairs = self._latents(recorded.pairs(rng, _SAMPLES))
        discrete = bool(recorded.episodes.facts(0)["choices"])
        sizes = ProposalSizes(
            pairs.shape[2], self.history, recorded.frameskip, actions.shape[1], discrete
        )
        model = LearnedProposal(self.config, sizes)
        model.scale.fit(pairs)
        model.action_scale.set(actions.mean(dim=0), actions.std(dim=0))
        return model

    def objective(self, model: LearnedProposal, workers: Workers) -> nn.Module:
        return ProposalObjective(model)

    def optimisers(self, model: LearnedProposal) -> list[torch.optim.Optimizer]:
        return muon_and_adam(model, self.config.weight_decay)

    def read(self, steps: range, workers: Workers) -> Hindsight:
        index, size = self._training_index, self.config.batch
        drawn = (self._draw(index, self.stream(f"batch {step}"), size) for step in steps)
        return self._read(np.concatenate([one[workers.rows(size)] for one in drawn]))

    def validate(self, model: LearnedProposal, device: torch.device) -> dict[str, float]:
        index = self.recorded.index(self.history + 1, held=True)
        batch = to_device(
            self._read(self._draw(index, self.stream("validation"), _SAMPLES)), device
        )
        return {name: one.mean().item() for name, one in model.losses(batch).items()}

    def _draw(self, index: WindowIndex, rng: np.random.Generator, count: int) -> Numbers:
        """Rows of an episode, a window's first frame, and the model steps to its goal."""
        episodes, firsts = index.locate(rng.integers(index.total, size=count))
        store = self.recorded.episodes
        last = store.first_frames[episodes] + store.lengths[episodes] - 1
        furthest = np.minimum(
            (last - firsts) // self.recorded.gap - self.history + 1, self.config.horizon
        )
        return np.stack([episodes, firsts, rng.integers(1, furthest + 1)], axis=1)

    def _read(self, drawn: Numbers) -> Hindsight:
        (episodes, firsts, left), recorded = drawn.T, self.recorded
        rows = recorded.rows(firsts, self.history + 1)
        latents = self._latents(np.column_stack([rows, rows[:, -2] + recorded.gap * left]))
        actions = recorded.actions(episodes, firsts, self.history)
        return Hindsight(latents[:, :-1], actions, latents[:, -1], torch.tensor(left))

    def _latents(self, rows: Numbers) -> torch.Tensor:
        return torch.from_numpy(self.latents.gather("latents", rows))

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self.recorded.index(self.history + 1, held=False)
