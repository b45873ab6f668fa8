"""What a planner minimises."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from swm_ray.config.swm import PlannerConfig
from swm_ray.sparse.codes import SparseCodes, Visual, as_dense
from swm_ray.sparse.edits import Edit
from swm_ray.sparse.rollout import Frame, Rollout
from swm_ray.sparse.route import Directions

_CACHED_TOKENS = 512  # a frame, over the candidates that a CPU rolls out at once


def code_distance(visual: Visual, goal: Tensor) -> Tensor:
    """The mean squared difference over patches and channels: [N, P, C] and [1, P, C] -> [N]."""
    if not isinstance(visual, SparseCodes):
        return (visual - goal).square().mean(dim=(1, 2))
    changes = visual.values * (visual.values - 2 * visual.pick(goal))
    return (changes.sum(dim=(1, 2)) + goal.square().sum()) / goal.numel()


def terminal_cost(final: Frame, goal: Frame, proprio_weight: float) -> Tensor:
    """Eq. 8 as a mean over patches and channels, plus the weighted proprioception error: [N]."""
    cost = code_distance(final.visual, as_dense(goal.visual))
    return _with_proprio(cost, final, goal, proprio_weight)


def route_cost(final: Frame, goal: Frame, directions: Directions, proprio_weight: float) -> Tensor:
    """The way that remains, plus Eq. 8 up to what a usual step costs: [N].

    The code distance is the finer measure nearby. Further off it misleads, so it is flat there.
    """
    nearby = code_distance(final.visual, as_dense(goal.visual)).minimum(directions.route.stretch)
    return _with_proprio(directions.distance(final.visual) + nearby, final, goal, proprio_weight)


def _with_proprio(cost: Tensor, final: Frame, goal: Frame, weight: float) -> Tensor:
    return cost + weight * (final.proprio - goal.proprio).square().mean(dim=1) if weight else cost


def effort(candidates: Tensor) -> Tensor:
    """The mean square of standardised actions: [N, S, A] -> [N].

    A blurred prediction is nearer to any distant goal than a sharp one, so without a price on
    actions a planner is drawn to wherever the model is least sure.
    """
    return candidates.square().mean(dim=(1, 2))


@dataclass
class RolloutCost:
    """Scores standardised candidates [N, S, A] by imagining where each of them ends."""

    rollout: Rollout
    config: PlannerConfig
    observed: list[Frame]  # at most `history`
    past_actions: Tensor  # standardised [1, S, A], between the observed frames
    goal: Frame
    directions: Directions | None = None  # to the goal, for the route cost
    blind: Edit | None = None  # hides units from the cost. The goal has had it already

    def __call__(self, candidates: Tensor) -> Tensor:
        model = self.rollout.model
        size = max(1, _CACHED_TOKENS // model.sizes.patches)
        if candidates.is_cpu and len(candidates) > size:
            return torch.cat([self(part) for part in candidates.split(size)])
        actions = map(model.embed_actions, (self.past_actions, candidates))
        final = deque(self.rollout(self.observed, *actions), maxlen=1)[0].under(self.blind)
        goal = self._dense_goal
        if self.directions is None:
            cost = terminal_cost(final, goal, self.config.proprio_weight).float()
        else:
            cost = route_cost(final, goal, self.directions, self.config.proprio_weight).float()
        if weight := self.config.effort_weight:
            cost = cost + weight * model.visual_scale.spread.square() * effort(candidates)
        return cost

    @cached_property
    def _dense_goal(self) -> Frame:
        return self.goal._replace(visual=as_dense(self.goal.visual))
