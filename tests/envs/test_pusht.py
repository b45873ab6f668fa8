import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from swm_ray.envs import tee
from swm_ray.envs.pusher import pusht_pusher
from swm_ray.envs.pusht import PushTEnv
from swm_ray.errors import InputError

REFERENCE = Path(__file__).parents[1] / "reference"
TRAJECTORIES = [json.loads(line) for line in (REFERENCE / "pusht.jsonl").read_text().splitlines()]
GOAL = np.array([100.0, 120.0, 250.0, 260.0, 1.0, 0.0, 0.0])


@pytest.fixture
def env():
    return PushTEnv()


def turned(angle):
    return np.array([*GOAL[:4], angle, 0, 0])


def test_it_follows_dino_wms_trajectories(env):
    for recorded in TRAJECTORIES:
        env.reset(options={"state": recorded["start"]})
        states = [env.step_unseen(action)["state"] for action in recorded["actions"]]
        np.testing.assert_allclose(states, recorded["states"], atol=1e-3)
        assert all(np.float32(action) in env.action_space for action in recorded["actions"])


def test_it_looks_like_dino_wms(env):
    observation, _ = env.reset(options={"state": TRAJECTORIES[0]["start"]})
    expected = np.array(Image.open(REFERENCE / "pusht.png").convert("RGB"), dtype=int)
    difference = np.abs(observation["image"] - expected)
    assert difference.mean() < 0.15
    assert (difference.max(axis=2) > 30).sum() < 100


def test_a_state_set_in_the_middle_of_a_push_carries_on(env):
    recorded = TRAJECTORIES[0]
    env.reset(options={"state": recorded["states"][6]})
    reached = env.step_unseen(recorded["actions"][7])["state"]
    assert env.goal_distance(reached, recorded["states"][7]) < 0.01


def test_proprioception_is_the_agents_and_the_angle_is_wrapped(env):
    observation, info = env.reset(options={"state": [50, 60, 250, 260, -1, 7, 8]})
    assert observation["proprio"].tolist() == [50, 60, 7, 8]
    assert info["state"][4] == pytest.approx(math.tau - 1)


def test_walls_stop_the_block_but_not_the_agent(env):
    env.reset(options={"state": [362, 235, 440, 220, 0.1, 0, 0]})
    poses = [env.step_unseen([0.05, 0])["state"][2:5] for _ in range(8)]
    furthest = max(tee.to_world(tee.OUTLINE, pose)[:, 0].max() for pose in poses)
    assert furthest == pytest.approx(504, abs=1)
    env.reset(options={"state": [480, 60, 250, 260, 0, 0, 0]})
    assert env.step(np.array([1e9, 0]))[4]["state"][0] > 512
    assert not env.masks()["agent"].any()


def test_random_starts_overlap_nothing(env):
    for seed in range(60):
        start = env.reset(seed=seed)[1]["state"]
        np.testing.assert_allclose(env.step_unseen([0, 0])["state"], start, atol=1e-9)


def test_block_moved_follows_the_block(env):
    recorded = TRAJECTORIES[0]
    env.reset(options={"state": recorded["start"]})
    moved = [env.step_unseen(action)["events"]["block_moved"] for action in recorded["actions"]]
    assert moved == [False] * 3 + [True] * 9


@pytest.mark.parametrize(("distance", "solved"), [(19.99, True), (20, False), (20.01, False)])
@pytest.mark.parametrize("direction", [(1, 0, 0, 0), (0, 0, 0, -1), (0.5, -0.5, 0.5, 0.5)])
def test_success_limits_the_joint_distance_of_agent_and_block(env, distance, solved, direction):
    state = GOAL + np.array([*distance * np.array(direction), 0, 300, -300])
    assert env.is_success(state, GOAL) is solved


@pytest.mark.parametrize(("degrees", "solved"), [(19.99, True), (20.01, False), (180, False)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("goal", [0, 0.1, math.pi, math.tau - 0.1, math.tau])
def test_success_limits_the_angle_across_its_wrap(env, degrees, solved, sign, goal):
    state = turned((goal + sign * math.radians(degrees)) % math.tau)
    assert env.is_success(state, turned(goal)) is solved
    assert env.goal_errors(state, turned(goal))["block_angle"] == pytest.approx(
        math.radians(degrees)
    )


def test_the_distance_is_the_mean_over_the_blocks_corners(env):
    shifted = GOAL + np.array([60, 80, 3, 4, 0, 9, 9])
    assert env.goal_distance(shifted, GOAL) == pytest.approx(5)
    errors = {"block_position": 5, "block_angle": 0, "agent_position": 100}
    assert env.goal_errors(shifted, GOAL) == errors
    # Half a turn moves each corner by twice its distance from the body's origin.
    radii = [60, math.hypot(60, 30), math.hypot(15, 30), math.hypot(15, 120)]
    assert env.goal_distance(turned(1 + math.pi), GOAL) == pytest.approx(2 * np.mean(radii))


def test_a_goal_is_still_if_only_the_agent_has_to_move(env):
    assert env.task_group(GOAL + np.array([90, 0, 1.99, 0, 0, 0, 0]), GOAL) == "still"
    assert env.task_group(GOAL + np.array([0, 0, 2.01, 0, 0, 0, 0]), GOAL) == "moving"
    assert env.task_group(turned(1.05), GOAL) == "moving"
    assert env.task_group(turned(0.001), turned(math.tau - 0.001)) == "still"
    assert not hasattr(env, "sample_task")


def test_masks_have_the_objects_places_and_areas(env):
    env.reset(options={"state": [100, 400, 300, 200, 0, 0, 0]})
    masks, scale = env.masks(), 512 / 224
    # The block's rim reaches two pixels beyond its outline.
    expected = {"agent": ([100, 400], math.pi * 15**2), "block": ([300, 240.7], 124 * 34 + 34 * 90)}
    for name, (centre, area) in expected.items():
        pixels = (np.argwhere(masks[name])[:, ::-1] + 0.5) * scale
        np.testing.assert_allclose(pixels.mean(axis=0), centre, atol=2)
        assert len(pixels) * scale**2 == pytest.approx(area, rel=0.08)


def episode(env, collector, seed):
    infos, actions = [env.reset(seed=seed)[1]], []
    policy = collector(env.action_space, lambda: infos[-1]["state"], np.random.default_rng(seed))
    for _ in range(100):
        actions.append(next(policy))
        infos.append(env.step_unseen(actions[-1]))
    moved = [info["events"]["block_moved"] for info in infos[1:]]
    return np.array([info["state"] for info in infos]), np.array(actions), moved


def test_the_pusher_pushes_smoothly_every_way_and_keeps_off_the_walls(env):
    episodes = [episode(env, pusht_pusher, seed) for seed in range(20)]
    states, actions, moved = map(np.array, zip(*episodes, strict=True))
    assert 0.35 < moved.mean() < 0.6
    np.testing.assert_allclose(actions.std(axis=(0, 1)), 0.2, atol=0.02)
    assert np.diff(actions, axis=1).std() < 0.14
    assert tee.wall_gap(states[..., :2]).min() > tee.AGENT_RADIUS
    outlines = [tee.to_world(tee.OUTLINE, pose) for pose in states[..., 2:5].reshape(-1, 3)]
    assert (tee.wall_gap(np.array(outlines)).min(axis=1) < 2).mean() < 0.02
    poses = np.dstack([states[..., 2:4], np.unwrap(states[..., 4])])
    np.testing.assert_allclose((np.diff(poses, axis=1)[moved] > 0).mean(axis=0), 0.5, atol=0.15)
    np.testing.assert_equal(episode(env, pusht_pusher, 3), episodes[3])


def test_the_marker_task_is_judged_by_the_share_that_the_block_covers():
    env = PushTEnv(cover_marker=0.9)
    start, goal = env.sample_task(np.random.default_rng(0))
    assert goal[2:5].tolist() == [256, 256, np.pi / 4]
    # Along the bar, a move of d uncovers 30 d of it and 90 d of the stem, out of 6,300.
    along = np.array([99, 99, *np.full(2, 0.5**0.5), 0, 0, 0])
    assert [env.is_success(goal + d * along, goal) for d in (5.2, 5.3)] == [True, False]
    assert not env.is_success(start, goal)
    assert not hasattr(PushTEnv(), "sample_task")
    with pytest.raises(InputError, match="no share"):
        PushTEnv(cover_marker=95)
