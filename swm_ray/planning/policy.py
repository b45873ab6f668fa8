"""Receding-horizon control. An open-loop planner is the case that executes all of each plan."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from swm_ray.errors import InputError
from swm_ray.planning.settings import PlannerConfig
from swm_ray.seeds import derive_seed


class Plan(NamedTuple):
    actions: NDArray  # [S, A], or [S] if they are discrete
    seconds: float
    token_ops: int
    flops: int
    model_steps: int
    subgoal: NDArray | None = None  # if it aims at one: the actions that are imagined to lead there


# From an observation, a goal, the history, a warm start, a seed, a horizon and the steps left.
Planning = Callable[
    [Any, Any, Sequence[tuple[Any, NDArray]], NDArray | None, int, int, int | None], Plan
]


class GoalPolicy:
    """The part of a plan that was not executed starts the next search."""

    def __init__(
        self,
        plan: Planning,
        config: PlannerConfig,
        frameskip: int,
        history: int,
        budget: int | None,
    ) -> None:
        self._plan, self.config, self._frameskip = plan, config, frameskip
        self._history: deque[tuple[Any, NDArray]] = deque(maxlen=history - 1)
        self._steps_per_plan = config.executed_steps * frameskip
        self._allowed = budget and -(-budget // frameskip)
        self.schedule = config.schedule(frameskip, budget)  # of an attempt. `act` goes on beyond it
        self._attempt = -(-sum(self.schedule) // frameskip)  # in model steps
        self.plans: list[Plan] = []  # of this episode
        self._goal: Any = None

    def reset(self, goal: Any, seed: int = 0) -> None:
        """Begin an episode. The same seed and observations give the same actions."""
        self._goal, self._seed, self._step, self.plans = copy.deepcopy(goal), seed, 0, []
        self._history.clear()

    @property
    def looks(self) -> bool:
        """Whether the next `act` reads its observation. The others need not be rendered."""
        return self._step % self._frameskip == 0

    def act(self, observation: Any) -> Any:
        """One action for `env.step`."""
        if self._goal is None:
            raise InputError("The policy has no goal. Call policy.reset(goal) first")
        if not (at := self._step % self._steps_per_plan):
            self.plans.append(self._replan(observation))
        actions = self.plans[-1].actions
        if self.looks and self._history.maxlen:  # an environment may draw over its last frame
            self._history.append((copy.deepcopy(observation), actions[at : at + self._frameskip]))
        self._step += 1
        return actions[at].copy() if actions.ndim > 1 else int(actions[at])

    def _replan(self, observation: Any) -> Plan:
        config, frameskip = self.config, self._frameskip
        done = self._step // frameskip
        horizon = config.horizon_after(done, self._allowed)
        horizon = max(horizon, config.executed_steps)
        rest = self.plans[-1].actions[self._steps_per_plan :] if self.plans else None
        start = rest[: horizon * frameskip] if rest is not None and len(rest) else None
        seed = derive_seed(self._seed, len(self.plans))
        left = max(self._attempt - done, 0) or None
        return self._plan(observation, self._goal, self._history, start, seed, horizon, left)
