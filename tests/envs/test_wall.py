import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import swm_ray
from swm_ray.envs.wall import advance, is_free

REFERENCE = Path(__file__).parents[1] / "reference"
TRAJECTORIES = [json.loads(line) for line in (REFERENCE / "wall.jsonl").read_text().splitlines()]


@pytest.fixture
def env():
    return swm_ray.make_env("wall")


def test_it_follows_dino_wms_trajectories(env):
    for recorded in TRAJECTORIES:
        env.reset(options={"state": recorded["start"]})
        states = [env.step(np.array(action))[4]["state"] for action in recorded["actions"]]
        np.testing.assert_allclose(states, recorded["states"], atol=1e-3)


def test_it_looks_like_dino_wms(env):
    observation, _ = env.reset(options={"state": TRAJECTORIES[0]["start"]})
    expected = np.array(Image.open(REFERENCE / "wall.png").convert("RGB"), dtype=int)
    assert np.abs(observation["image"] - expected).max() <= 1


def test_sliding_along_a_border_never_enters_the_wall():
    for y, push in ((4.3, -1.0), (59.7, 1.0)):
        position = np.array([27.0, y])
        for _ in range(40):
            position = advance(position, np.array([0.1, push]))
        assert position[0] < 29


def test_no_action_leaves_the_free_space(env):
    rng = np.random.default_rng(0)
    for seed in range(100):
        position = env.reset(seed=seed)[1]["state"]
        for action in np.repeat(rng.uniform(-1.8, 1.8, (20, 2)), 5, axis=0):
            position = advance(position, action)
            assert is_free(position)


@pytest.mark.parametrize(("distance", "solved"), [(4.499, True), (4.5, False), (4.501, False)])
@pytest.mark.parametrize("direction", [(1, 0), (0, -1), (0.6, 0.8)])
def test_success_is_a_distance_under_the_limit(env, distance, solved, direction):
    assert env.is_success(distance * np.array(direction), np.zeros(2)) is solved


def test_tasks_cross_the_wall_both_ways(env):
    rng = np.random.default_rng(0)
    sides = np.array([env.sample_task(rng) for _ in range(400)])[:, :, 0] > 32
    assert (sides[:, 0] != sides[:, 1]).all()
    assert 0.4 < sides[:, 0].mean() < 0.6


@pytest.mark.parametrize("state", [[32, 10], [1, 10], [10], [np.nan, 10]])
def test_an_impossible_state_is_refused(env, state):
    with pytest.raises(ValueError, match="Wall's state"):
        env.reset(options={"state": state})


@pytest.mark.parametrize(
    ("start", "action", "door_passed", "contact"),
    [
        ([31, 30], [1, 0], True, False),
        ([33, 30], [-1, 0], True, False),
        ([28, 30], [1, 0], False, False),
        ([28, 10], [1, 0], False, True),
        ([10, 5], [0, -1], False, True),
    ],
)
def test_events_tell_of_the_door_and_of_contacts(env, start, action, door_passed, contact):
    env.reset(options={"state": start})
    events = env.step(np.array(action))[4]["events"]
    assert events == {"door_passed": door_passed, "contact": contact}
