"""Scoring candidate actions by imagining where they lead."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from swm_ray.errors import InputError
from swm_ray.planning.costs import effort
from swm_ray.planning.settings import PlannerConfig
from swm_ray.sparse.codes import SparseCodes, as_dense
from swm_ray.sparse.edits import Edit
from swm_ray.swm.dynamics.rollout import Frame, Rollout


def stacked(parts: Sequence[Sequence[Frame]]) -> Tensor:
    """Dense latents [N, H, ...], from the H frames of each part of the candidates."""

    def joined(read: Callable[[Any], Tensor]) -> Tensor:
        rows = [torch.stack([read(frame.visual) for frame in part], dim=1) for part in parts]
        return torch.cat(rows) if len(rows) > 1 else rows[0]

    if not isinstance(first := parts[0][0].visual, SparseCodes):
        return joined(as_dense)
    indices, values = joined(lambda codes: codes.indices), joined(lambda codes: codes.values)
    return SparseCodes(indices, values, first.latents).to_dense()


@dataclass
class RolloutCost:
    """Scores standardised candidates [N, S, A]."""

    rollout: Rollout
    cost: Callable[..., Tensor]
    config: PlannerConfig
    observed: list[Frame]  # at most `history`
    past_actions: Tensor  # standardised [1, S, A], between the observed frames
    goal: Frame
    blind: Edit | None = None  # hides units from the cost
    shown: Tensor | None = None  # 0 where a latent belongs to a camera that the goal leaves out

    def __post_init__(self) -> None:
        self._last_alone = getattr(self.cost, "reads_last_codes", False)
        goal = self._seen(self.goal).visual
        self._goal = (goal if self._last_alone else as_dense(goal))[0]

    def __call__(self, candidates: Tensor) -> Tensor:
        return torch.cat([*map(self._score, self.rollout.parts(candidates))])

    def _score(self, candidates: Tensor) -> Tensor:
        later = self.rollout.frames(self.observed, self.past_actions, candidates)
        frames = [*map(self._seen, deque(later, maxlen=1 if self._last_alone else None))]
        predicted = frames[0].visual[:, None] if self._last_alone else stacked([frames])
        cost = self.cost(predicted, self._goal)
        if not isinstance(cost, Tensor) or cost.shape != (len(candidates),):
            given = list(cost.shape) if isinstance(cost, Tensor) else type(cost).__name__
            raise InputError(
                f"planner.cost: '{self.config.cost}' must return a tensor [{len(candidates)}], "
                f"with one number for each candidate, not {given}"
            )
        if weight := self.config.proprio_weight:
            cost = cost + weight * (frames[-1].proprio - self.goal.proprio).square().mean(dim=1)
        cost = cost.float()
        if weight := self.config.effort_weight:
            variance = self.rollout.model.visual_scale.spread.square()
            cost = cost + weight * variance * effort(candidates)
        return cost

    def _seen(self, frame: Frame) -> Frame:
        model = self.rollout.model
        if self.blind is None or model.predicts_codes():
            visual = frame.under(self.blind).visual
        else:
            visual = model.latent(self.blind(model.codes(as_dense(frame.visual))))
        return frame._replace(
            visual=visual if self.shown is None else as_dense(visual) * self.shown
        )
