"""What a planner minimises: predicted latents [N, H, ...] and the goal's [...] -> [N]."""

from typing import Any

import torch
from torch import Tensor

from swm_ray.planning.route import Guide
from swm_ray.sparse.codes import SparseCodes, Visual, as_dense


def code_distance(visual: Visual, goal: Tensor) -> Tensor:
    """The mean squared difference: [N, ...] and [1, ...] -> [N]."""
    if not isinstance(visual, SparseCodes):
        return (visual - goal).square().flatten(1).mean(dim=1)
    changes = visual.values * (visual.values - 2 * visual.pick(goal))
    return (changes.sum(dim=(1, 2)) + goal.square().sum()) / goal.numel()


class TerminalCost:
    """Eq. 8, as a mean over patches and channels. It is built anew for each plan."""

    reads_last_codes = True  # so it is given the last frame alone, and codes stay sparse

    def __init__(self, model: Any) -> None:
        self._goal: Tensor | None = None

    def __call__(self, predicted: Visual, goal: Visual) -> Tensor:
        if self._goal is None:
            self._goal = as_dense(goal[None])
        return code_distance(predicted[:, -1], self._goal)


class NearestCost:
    """Eq. 8 at the best of the moments at which the controller looks, so a plan may arrive early.

    A thing with momentum cannot be at the goal at just any given moment.
    """

    def __init__(self, model: Any) -> None:
        self._every = model.planner.executed_steps

    def __call__(self, predicted: Tensor, goal: Tensor) -> Tensor:
        distances = (predicted - goal).square().flatten(2).mean(dim=2)
        looks = distances[:, self._every - 1 :: self._every]
        return torch.cat([looks, distances[:, -1:]], dim=1).amin(dim=1)


class RouteCost:
    """The path that remains, plus Eq. 8 up to what a usual step costs.

    The code distance is the finer measure nearby. Further off it misleads, so it is flat there.
    """

    reads_last_codes = True

    def __init__(self, model: Any) -> None:
        self._route, self._codes = model.route, model.dynamics.codes
        self._toward: tuple[Guide, Tensor] | None = None

    def __call__(self, predicted: Visual, goal: Visual) -> Tensor:
        if self._toward is None:
            goal = self._codes(goal[None])
            self._toward = self._route.toward(goal), as_dense(goal)
        final, (guide, goal) = self._codes(predicted[:, -1]), self._toward
        return guide.distance(final) + code_distance(final, goal).minimum(self._route.stretch)


def effort(candidates: Tensor) -> Tensor:
    """The mean square of standardised actions: [N, S, A] -> [N].

    A blurred prediction is nearer to any distant goal than a sharp one, so without a price on
    actions a planner is drawn to wherever the model is least sure.
    """
    return candidates.square().mean(dim=(1, 2))
