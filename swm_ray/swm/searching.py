"""One search for actions, from frames that are encoded already."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.planning.planners import Problem, Scorer
from swm_ray.planning.search import Search
from swm_ray.planning.settings import PlannerConfig
from swm_ray.sparse.codes import as_dense
from swm_ray.swm.compact.subgoals import Subgoals
from swm_ray.swm.dynamics.base import Dynamics
from swm_ray.swm.dynamics.rollout import Frame, Rollout

Proposer = Callable[[Tensor | None, int], Tensor]  # a subgoal and model steps -> actions [S, A]


@dataclass
class Course:
    """Where a plan starts, where it aims, and how long it is."""

    dynamics: Dynamics
    config: PlannerConfig
    rollout: Rollout
    seen: list[Frame]
    past: Tensor  # the scaled actions between the frames seen, [1, S, A]
    target: Frame
    horizon: int  # in model steps
    way: Tensor | None = None  # if the target is a subgoal, the actions [S, A] that lead there

    def aim(self, subgoals: Subgoals) -> int:
        """Put a subgoal in the place of a far goal, and return the model steps that it needs.

        A plan with fewer would barge through things. But the distance has the pace of the
        episodes. If they wander it is too long, and plans of that length never arrive.
        """
        needed = int(subgoals.steps_to(*self._ends()))
        if needed <= subgoals.reach(self.config.horizon):
            return min(needed, subgoals.longest(self.config.horizon)) if self.config.lengthen else 0

        def imagine(actions: Tensor) -> Tensor:
            scaled = self.dynamics.action_scale(actions)
            *_, last = self.rollout.frames(self.seen, self.past, scaled)
            return as_dense(last.visual)

        subgoal, way = subgoals.choose(*self._ends(), imagine, self.config.subgoal_candidates)
        self.target, self.way = self.target._replace(visual=subgoal), way[0]
        return subgoals.config.ahead

    def lengthen(self, needed: int, left: int | None) -> None:
        """To the model steps `needed`, as far as the attempt has that many `left`."""
        least = self.horizon if self.way is None else self.config.executed_steps
        self.horizon = max(min(needed, left or needed), least)

    def search(
        self,
        cost: Scorer,
        start: Tensor | None,
        propose: Proposer | None,
        seed: int,
    ) -> Search:
        """What a planner is given. `start` holds scaled actions, perhaps too few."""
        model, config = self.dynamics, self.config
        scale, (low, high) = model.action_scale, model.action_bounds
        steps = self.horizon * model.config.frameskip
        if start is not None:
            start = functional.pad(start, (0, 0, 0, steps - len(start)))
        problem = Problem(
            cost,
            low=scale(low),
            high=scale(high),
            steps=steps,
            chunk=config.chunk,
            generator=torch.Generator().manual_seed(seed),
            warm_start=start,
            discrete=model.sizes.first_choice is not None,
            limit=config.action_limit,
            frameskip=model.config.frameskip,
        )
        now, wanted = self._ends()
        subgoal = None if self.way is None else wanted
        learned = partial(propose, subgoal, self.horizon) if propose else None
        return Search(now, wanted, low, high, config, problem, scale, learned)

    def _ends(self) -> tuple[Tensor, Tensor]:
        return as_dense(self.seen[-1].visual)[0], as_dense(self.target.visual)[0]
