import numpy as np
import pytest
from scipy.stats import binomtest
from toy_envs import Slider
from toy_goals import own_judge, sampled_task

from swm_ray.evaluation.outcomes import Ending, Outcome, Replan, planning_metrics, replan_curves
from swm_ray.evaluation.reaching import baselines
from swm_ray.evaluation.recovery import action_scores
from swm_ray.evaluation.statistics import wilson_interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 50), (18, 50), (50, 50), (1, 1)])
def test_the_interval_is_scipys(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected))


def outcome(solved, seconds, redrawn, random, group):
    replans = [Replan(done, seconds, seconds, 10, 100, 5) for done in solved]
    endings = {
        "planner": Ending(solved[-1], {"distance": seconds}, len(solved)),
        "terminal": Ending(random, {"distance": 4.0}, 2),
        "random": Ending(random, {"distance": 9.0}, 3),
    }
    return Outcome([0], [1], redrawn, group, 1.0, replans, endings, "cpu")


def test_metrics_and_curves_match_a_worked_example():
    outcomes = [
        outcome([True], 1.0, 2, False, "still"),
        outcome([False] * 3, 3.0, 0, True, "moving"),
    ]
    metrics = planning_metrics(outcomes, 3)
    names = ("success_rate", "random_success_rate", "solved_at_start", "seconds_per_plan")
    assert [metrics[f"plan/{name}"] for name in names] == [0.5, 0.5, 2, 2.5]
    apart = ("still/success_rate", "moving/success_rate", "moving/final_distance", "still/episodes")
    assert [metrics[f"plan/{name}"] for name in apart] == [1, 0, 3, 1]
    curves = replan_curves(outcomes, 3)
    assert curves["replan/success_rate"] == [(1, 0.5), (2, 0.5), (3, 0.5)]
    assert curves["replan/terminal_success_rate"] == [(1, 0), (2, 0.5), (3, 0.5)]
    assert curves["replan/distance"] == [(1, 2), (2, 2), (3, 2)]
    assert curves["replan/seconds"] == [(1, 2.0), (2, 3.5), (3, 5.0)]
    assert curves["replan/token_ops"] == [(1, 10), (2, 15), (3, 20)]


def test_without_a_rule_there_are_distances_and_no_success():
    outcomes = [outcome([None, None], 2.0, 0, None, None)]
    metrics = planning_metrics(outcomes, 2) | replan_curves(outcomes, 2)
    assert not [name for name in metrics if "success" in name]
    assert (metrics["plan/final_distance"], metrics["plan/random_final_distance"]) == (2, 9)


def test_random_actions_get_a_check_after_every_plan_and_no_action_stays_put():
    env = Slider(tolerance=0.1)
    judge, tasks = own_judge(env), [sampled_task(env, index) for index in range(100)]
    once, often = ([baselines(env, judge, task, [3] * n) for task in tasks] for n in (1, 20))
    assert 0 < sum(endings["random"].solved for endings in once) < 30
    assert sum(endings["random"].solved for endings in often) > 90
    assert often[0]["idle"].errors["distance"] == judge.distance(tasks[0].start, tasks[0].goal)


def test_action_scores_match_a_worked_example():
    recorded, spread = np.array([[1.0, 0.0], [0.0, 1.0]]), np.array([1.0, 0.5])
    swapped = action_scores(recorded[::-1], recorded, spread, discrete=True)
    assert swapped == {"action_error": 2.5**0.5, "net_action_error": 0, "action_accuracy": 0}
    repeated = action_scores(recorded[[0, 0]], recorded, spread, discrete=True)
    assert list(repeated.values()) == pytest.approx([1.25**0.5, 0.625**0.5, 0.5])
