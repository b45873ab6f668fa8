"""When the controller plans, and how far ahead."""

import numpy as np
import pytest

from swm_ray.planning.policy import GoalPolicy, Plan
from swm_ray.planning.settings import PlannerConfig


def horizons(budget, steps, **mpc):
    asked = []

    def plan(observation, goal, history, start, seed, horizon, left):
        assert start is None or 0 < len(start) <= 2 * horizon
        asked.append(horizon)
        return Plan(np.zeros((2 * horizon, 1)), 0, 0, 0, 0)

    policy = GoalPolicy(plan, PlannerConfig(horizon=5, mpc=mpc), 2, 1, budget)
    policy.reset("goal")
    for _ in range(steps):
        policy.act("observation")
    return asked


def test_on_time_the_horizon_shrinks_and_starts_again():
    assert horizons(None, 14, execute=1) == [5] * 7
    assert horizons(None, 14, execute=1, on_time=True) == [5, 4, 3, 2, 1, 5, 4]
    assert horizons(None, 20, execute=2, on_time=True) == [5, 3, 2, 5, 3]


def test_no_plan_reaches_beyond_the_budget_and_the_policy_outlasts_it():
    assert horizons(14, 16, execute=1, on_time=True) == [5, 4, 3, 2, 1, 2, 1, 3]


@pytest.mark.parametrize(
    ("settings", "budget", "steps"),
    [
        ({"max_replans": 2}, None, [25, 25]),
        ({"max_replans": 2, "mpc": {"execute": 2}}, 33, [10, 10, 10, 3]),
        ({"name": "cem"}, 50, [25]),
        ({"name": "cem"}, 12, [12]),
        ({"name": "gd"}, None, [25]),
    ],
)
def test_the_steps_that_each_plan_gets(settings, budget, steps):
    assert PlannerConfig(**settings).schedule(5, budget) == steps
