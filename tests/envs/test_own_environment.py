"""The manual's example. The workers run already, and have never heard of its folder."""

import json

import numpy as np
import pytest
from manual import blocks, commands, write_files

import swm_ray

PAGE = "tutorial/environment.md"


@pytest.fixture(scope="module")
def card(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    write_files(PAGE, folder)
    return folder / "lamp_room.yaml"


def train(cli, card, line):
    *words, out = commands(blocks(PAGE, "sh")[line])[0]
    words = [card if word == card.name else word for word in words]
    ending = cli(*words, card.parent / out, "--preset", "smoke")
    assert ending.status == 0, ending.err
    return card.parent / out, json.loads((card.parent / out / "results.json").read_text())


@pytest.mark.slow
def test_swm_plans_discrete_actions_to_replayed_goals(cli, card):
    run, results = train(cli, card, 0)
    assert 0 <= results["metrics"]["plan/success_rate"] <= 1
    assert results["metrics"]["plan/start_distance"] >= 2.5
    assert results["protocol"] == {
        "goals": "25 steps of held-out uniform_legs episodes",
        "state": "observation",
        "distance": "Euclidean",
        "success_rule": "distance < 2.5",
        "frames": "render",
    }
    model, env = swm_ray.load(run), swm_ray.make_env(run)
    start, goal = (env.reset(seed=seed)[0] for seed in (0, 1))
    plan = model.plan(start, goal, history=[(goal, [4] * 5)], warm_start=np.arange(5))
    assert plan.shape == (25,)
    assert all(map(env.action_space.contains, plan))
    with pytest.raises(swm_ray.InputError, match="actions from 0 to 4"):
        model.plan(start, goal, warm_start=[5])

    unjudged = cli("evaluate", run, "eval.success_distance=null", "eval.episodes=1", "--json")
    metrics = json.loads(unjudged.out)["metrics"]
    assert not [name for name in metrics if "success" in name]
    assert metrics.keys() >= {"plan/final_distance", "plan/random_final_distance"}


@pytest.mark.slow
def test_dreamer_learns_from_its_rendered_frames(cli, card):
    run, results = train(cli, card, 1)
    assert results["metrics"]["train/updates"] > 0
    assert results["metrics"]["eval/length_mean"] == 30
    agent, env = swm_ray.load(run), swm_ray.make_env(card, method="dreamer")
    assert agent.layout.image_shape == (16, 16, 3)
    assert agent.act(env.reset(seed=0)[0]) in env.action_space
