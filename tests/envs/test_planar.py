"""What holds for Wall, Maze and PushT alike."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from swm_ray import InputError
from swm_ray.envs.maze import MazeEnv
from swm_ray.envs.pusht import PushTEnv
from swm_ray.envs.wall import WallEnv

# States from which ACTIONS soon make a contact.
STARTS = {
    WallEnv: [26.0, 12.0],
    MazeEnv: [1.0, 1.0, 2.0, -1.0],
    PushTEnv: [150.0, 220.0, 230.0, 200.0, 0.2, 30.0, -5.0],
}
ACTIONS = np.random.default_rng(0).normal([0.3, 0.0], 0.1, size=(12, 2))


@pytest.fixture(params=STARTS)
def env(request):
    with request.param() as made:
        yield made


def start(env):
    return env.reset(options={"state": STARTS[type(env)]})


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec|infinity)")
def test_gymnasiums_checker_passes(env):
    check_env(env)


def test_a_reached_state_round_trips_with_its_frame(env):
    start(env)
    for action in ACTIONS:
        observation, reward, terminated, truncated, info = env.step(action)
    assert (reward, terminated, truncated) == (0, False, False)
    again, placed = env.reset(options={"state": info["state"]})
    assert placed["state"].dtype == np.float64
    np.testing.assert_equal((again, placed["state"]), (observation, info["state"]))


def test_unseen_steps_equal_drawn_ones_whatever_ran_before(env):
    start(env)
    drawn = [env.step(action)[4] for action in ACTIONS]
    assert any(any(info["events"].values()) for info in drawn)
    assert {type(flag) for info in drawn for flag in info["events"].values()} == {bool}
    start(env)
    np.testing.assert_equal([env.step_unseen(action) for action in ACTIONS], drawn)


def test_a_seed_decides_the_episode(env):
    def play(world, seed):
        return [world.reset(seed=seed)[1], *(world.step_unseen(action) for action in ACTIONS)]

    other = play(env, 4)
    with type(env)() as fresh:
        np.testing.assert_equal(play(env, 5), expected := play(fresh, 5))
    assert (other[0]["state"] != expected[0]["state"]).any()


def test_states_are_copied_in_and_out(env):
    start(env)
    expected = [env.step_unseen(action)["state"] for action in ACTIONS[:2]]
    given = np.array(STARTS[type(env)])
    env.reset(options={"state": given})[1]["state"][:] = 0
    given[:] = 0
    env.step_unseen(ACTIONS[0])["state"][:] = 0
    np.testing.assert_equal(env.step_unseen(ACTIONS[1])["state"], expected[1])


def test_masks_lie_on_what_the_frame_shows(env):
    names = [name for name in ("agent", "walls", "block") if name in env.palette]
    colours = dict.fromkeys(env.palette, "black") | dict(
        zip(names, ("red", "lime", "blue"), strict=False)
    )
    with type(env)(colours=colours, background="black") as painted:
        start(painted)
        for action in ACTIONS:
            painted.step_unseen(action)
        masks, frame = painted.masks(), painted.render()
    assert sorted(masks) == sorted(names)
    assert np.sum(list(masks.values()), axis=0).max() == 1
    # Maze's light shades its objects, but their edges are sharp.
    threshold = 1 if isinstance(env, MazeEnv) else 128
    for channel, name in enumerate(names):
        mask, shown = masks[name], frame[..., channel] >= threshold
        assert (mask.shape, mask.dtype) == ((224, 224), bool)
        assert (mask & shown).sum() / (mask | shown).sum() > 0.98


@pytest.mark.parametrize("action", [[0.1], [0.1, np.nan], [[0.1, 0.1]], ["a", "b"], None])
def test_a_bad_action_is_refused(env, action):
    start(env)
    with pytest.raises(InputError, match=f"{env.title}'s action must be two finite numbers"):
        env.step(action)


def test_a_bad_state_is_refused(env):
    good = STARTS[type(env)]
    for state in (good[:-1], [*good, 0.0], [*good[:-1], np.inf], [good], "here", {"x": 1}):
        with pytest.raises(InputError, match=f"{env.title}'s state must be"):
            env.reset(options={"state": state})


def test_nothing_works_before_a_reset(env):
    for call in (env.render, env.masks, lambda: env.step_unseen(ACTIONS[0])):
        with pytest.raises(gym.error.ResetNeeded):
            call()


def test_the_protocol_is_json_that_names_the_task(env):
    protocol = env.protocol()
    assert json.loads(json.dumps(protocol)) == protocol
    assert protocol["task"] == type(env).__name__.removesuffix("Env").lower()


def test_making_one_loads_nothing_slow_and_mazes_share_a_process_with_adam():
    script = """
import sys
from swm_ray.envs.maze import MazeEnv
from swm_ray.envs.pusht import PushTEnv
first, second, _ = MazeEnv(), MazeEnv(background="clouds"), PushTEnv()
assert not sys.modules.keys() & {"dm_control", "mujoco", "torch", "triton"}
frame = first.reset(seed=0)[0]["image"]
assert (second.reset(seed=0)[0]["image"] != frame).any()
assert "torch" not in sys.modules
import torch
weight = torch.ones(1, requires_grad=True)
weight.sum().backward()
torch.optim.Adam([weight]).step()
second.close()
assert (first.render() == frame).all()
"""
    child = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (child.returncode, child.stderr) == (0, "")
