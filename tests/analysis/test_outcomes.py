import pytest
from scipy.stats import binomtest
from toy_envs import Slider

from swm_ray.analysis.outcomes import Outcome, Replan, planning_metrics, replan_curves
from swm_ray.analysis.planning import random_attempt
from swm_ray.analysis.statistics import wilson_interval
from swm_ray.envs.tasks import draw_task


@pytest.mark.parametrize(("successes", "trials"), [(0, 50), (18, 50), (50, 50), (1, 1)])
def test_the_interval_is_scipys(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected))


def test_metrics_and_curves_match_a_worked_example():
    def outcome(solved, seconds, redrawn, random):
        replans = [Replan(done, 0.0, seconds, 10, 100) for done in solved]
        return Outcome([0], [1], redrawn, 1.0, replans, random, 1.0, "cpu")

    outcomes = [outcome([True], 1.0, 2, False), outcome([False] * 3, 3.0, 0, True)]
    metrics = planning_metrics(outcomes, 3)
    names = ("success_rate", "random_success_rate", "solved_at_start", "seconds_per_plan")
    assert [metrics[f"plan/{name}"] for name in names] == [0.5, 0.5, 2, 2.5]
    curves = replan_curves(outcomes, 3)
    assert curves["replan/success_rate"] == [(1, 0.5), (2, 0.5), (3, 0.5)]
    assert curves["replan/seconds"] == [(1, 2.0), (2, 3.5), (3, 5.0)]
    assert curves["replan/token_ops"] == [(1, 10), (2, 15), (3, 20)]


def test_random_actions_get_a_check_after_every_plan():
    env = Slider(tolerance=0.1)
    tasks = [draw_task(env, 0, index) for index in range(100)]
    once, often = (sum(random_attempt(env, task, n, 3)[0] for task in tasks) for n in (1, 20))
    assert 0 < once < 30
    assert often > 90
