"""Training the distance that picks subgoals, and choosing the segments that offer them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from swm_ray.data.shards import Store
from swm_ray.data.splits import WindowIndex
from swm_ray.swm.compact.settings import SubgoalConfig
from swm_ray.swm.compact.subgoals import Detour, DistanceObjective, Subgoals, SubgoalSizes
from swm_ray.swm.jobs.recorded import Numbers, Recorded
from swm_ray.training.muon import muon_and_adam
from swm_ray.training.objective import Workers
from swm_ray.training.read_ahead import ReadAheadTask
from swm_ray.training.task import TINY_PRODUCT, to_device

_SAMPLES = 4096  # for the normaliser, and for validation
_FURTHEST_GOAL = 32  # model steps on in the same episode
_FROM_ELSEWHERE, _NUDGED = 0.25, 0.3  # shares of the goals


@dataclass
class SubgoalTask(ReadAheadTask[Subgoals]):
    config: SubgoalConfig
    seed: int
    recorded: Recorded
    latents: Store
    name: str = "subgoals"

    @property
    def compiles(self) -> bool:
        return False  # its objective moves the target network's weights in place

    @property
    def is_tiny(self) -> bool:
        return self.config.batch * self.config.hidden**2 <= TINY_PRODUCT

    def build(self) -> Subgoals:
        config, recorded, rng = self.config, self.recorded, self.stream("segments")
        index = recorded.index(config.ahead + 1, held=False)
        episodes, firsts = index.locate(rng.integers(index.total, size=2 * config.segments))
        kept = rng.permutation(np.unique(firsts, return_index=True)[1])[: config.segments]
        starts = self._latents(firsts[kept])
        actions = recorded.actions(episodes[kept], firsts[kept], config.ahead)
        sizes = SubgoalSizes(starts.shape[1], len(kept), recorded.frameskip, actions.shape[2])
        model = Subgoals(config, sizes)
        model.starts, model.actions = starts, actions
        model.distance.scale.fit(self._latents(recorded.pairs(rng, _SAMPLES)))
        return model

    def start_from(self, model: Subgoals, weights: dict[str, Tensor]) -> None:
        """The segments are of this run's episodes."""
        super().start_from(model, weights | {"starts": model.starts, "actions": model.actions})

    def objective(self, model: Subgoals, workers: Workers) -> nn.Module:
        return DistanceObjective(model)

    def optimisers(self, model: Subgoals) -> list[torch.optim.Optimizer]:
        return muon_and_adam(model, self.config.weight_decay)

    def read(self, steps: range, workers: Workers) -> Detour:
        index, size = self._training_index, self.config.batch
        drawn = (self._draw(index, self.stream(f"batch {step}"), size) for step in steps)
        return self._read(np.concatenate([one[workers.rows(size)] for one in drawn]))

    def validate(self, model: Subgoals, device: torch.device) -> dict[str, float]:
        drawn = self._draw(self.recorded.index(2, held=True), self.stream("validation"), _SAMPLES)
        metrics = DistanceObjective(model)(to_device(self._read(drawn), device)).metrics
        return {name: one.item() * self.config.batch / _SAMPLES for name, one in metrics.items()}

    def _draw(self, index: WindowIndex, rng: np.random.Generator, count: int) -> Numbers:
        """Rows of five frames: now, then, the goal, and two whose difference nudges it.

        Without nudges, every near goal would lie straight ahead on an episode's own way.
        """
        store, gap = self.recorded.episodes, self.recorded.gap
        episodes, (now, elsewhere, nudge) = index.locate(rng.integers(index.total, size=(3, count)))
        left = (store.first_frames[episodes[0]] + store.lengths[episodes[0]] - 1 - now) // gap
        far = 1 + (rng.random(count) ** 1.5 * np.minimum(left, _FURTHEST_GOAL)).astype(np.int64)
        then = now + gap * np.minimum(rng.integers(1, self.config.ahead + 1, size=count), far)
        kind = rng.random(count)
        goals = np.where(kind < _FROM_ELSEWHERE, elsewhere, now + gap * far)
        return np.column_stack([now, then, goals, nudge, nudge + gap * (kind > 1 - _NUDGED)])

    def _read(self, rows: Numbers) -> Detour:
        now, then, goals, before, after = self._latents(rows).unbind(dim=1)
        steps = torch.from_numpy(rows[:, 1] - rows[:, 0]) / self.recorded.gap
        return Detour(now, then, goals + (after - before) / 2, steps)

    def _latents(self, rows: Numbers) -> Tensor:
        return torch.from_numpy(self.latents.gather("latents", rows))

    @cached_property
    def _training_index(self) -> WindowIndex:
        return self.recorded.index(2, held=False)
