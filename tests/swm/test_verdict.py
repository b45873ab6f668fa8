import pytest

from swm_ray.config.resolve import resolve
from swm_ray.evaluation.statistics import wilson_interval
from swm_ray.swm.verdict import verdict

# Gymnasium's Reacher, under a model that has learned little.
LOST = {"plan/success_rate": 0.21, "plan/success_low": 0.09, "plan/random_success_rate": 0.25}
LOST |= {"plan/episodes": 24, "dynamics/rollout_error": 0.3}


@pytest.mark.parametrize(
    ("metrics", "settings", "key"),
    [
        ({"plan/success_rate": 0.6, "plan/success_low": 0.2}, {}, "eval.episodes"),
        ({"plan/random_success_rate": 0.9}, {}, "success rule"),
        ({"plan/cut_short": 19}, {}, "eval.goal_steps"),
        ({"dynamics/rollout_error": 0.9}, {}, "dynamics.history=2"),
        ({"dynamics/rollout_error": 0.9}, {"dynamics.history": 2}, "dynamics.steps"),
        ({"plan/goal_steps": 50}, {}, "planner.horizon"),
        ({}, {}, "planner.mpc.on_time"),
        ({"plan/goal_steps": 25}, {"eval.budget": 5}, "has 5 steps, and goals lie 25 away"),
        ({"plan/final_distance": 1, "plan/random_final_distance": 50}, {}, "success_distance"),
        ({}, {"dynamics.model": "compact", "backbone.layer": None}, "backbone.layer=3"),
        ({}, {"dynamics.model": "compact", "planner.proposal": "none"}, "proposal=learned"),
        ({}, {"planner.mpc.on_time": True}, "dynamics.model=compact"),
        ({}, {"dynamics.model": "compact"}, "backbone.image_size"),
        ({}, {"dynamics.model": "compact"}, "If things jump, lower dynamics.frameskip"),
        ({"plan/goal_steps": 50}, {"dynamics.model": "compact"}, "imagination.png"),
        (
            {"plan/goal_steps": 51},
            {"dynamics.model": "compact", "eval.budget": 99, "planner.subgoals": False},
            "planner.subgoals=true",
        ),
    ],
)
def test_each_cause_names_its_key(metrics, settings, key):
    assert key in verdict(LOST | metrics, resolve("wall", settings=settings.items()))


def test_a_clear_win_needs_no_verdict_with_a_rule_or_without():
    config = resolve("wall")
    assert verdict(LOST | {"plan/success_rate": 0.75, "plan/success_low": 0.55}, config) is None
    bare = {"plan/episodes": 24, "dynamics/rollout_error": 0.3, "plan/random_final_distance": 10}
    assert verdict(bare | {"plan/final_distance": 5}, config) is None
    assert "does not clearly beat" in verdict(bare | {"plan/final_distance": 9}, config)


@pytest.mark.parametrize(
    ("solved", "by_chance", "tasks", "start"),
    [
        (10, 0, 200, "The planner does not"),
        (1, 0, 4, "The planner does not"),
        (66, 32, 200, "The planner does not"),
        (3, 0, 4, "These tasks are too few"),
        (60, 0, 200, "none"),
    ],
)
def test_a_few_more_tasks_than_chance_are_no_clear_win(solved, by_chance, tasks, start):
    metrics = {"plan/success_rate": solved / tasks, "plan/random_success_rate": by_chance / tasks}
    metrics |= {"plan/episodes": tasks, "plan/success_low": wilson_interval(solved, tasks)[0]}
    assert (verdict(LOST | metrics, resolve("wall")) or "none").startswith(start)
