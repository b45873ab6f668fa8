import json
from pathlib import Path

import numpy as np
import pytest

from swm_ray import InputError
from swm_ray.envs.collectors import uniform
from swm_ray.envs.maze import MazeEnv, is_free, maze_legs

REFERENCE = Path(__file__).parents[1] / "reference"
TRAJECTORIES = [json.loads(line) for line in (REFERENCE / "maze.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def env():
    with MazeEnv() as made:
        yield made


def test_it_follows_dino_wms_trajectories(env):
    for recorded in TRAJECTORIES:
        env.reset(options={"state": recorded["start"]})
        states = [env.step_unseen(action)["state"] for action in recorded["actions"]]
        np.testing.assert_allclose(states, recorded["states"], atol=1e-3)


def test_force_and_speed_are_clipped_before_a_step(env):
    env.reset(options={"state": [0.8, 2.8, 9.0, 0.0]})
    x, speed = 0.8, 5.0
    for _ in range(5):
        speed += 0.01 * (100 - speed) / 4.199
        x += 0.01 * speed
    np.testing.assert_allclose(env.step_unseen([7, 0])["state"], [x, 2.8, speed, 0], atol=1e-3)


def test_contact_is_reported_at_a_wall_alone(env):
    env.reset(options={"state": [0.8, 1.0, 0.0, 0.0]})
    infos = [env.step_unseen([1, 0]) for _ in range(6)]
    at_wall = [bool(info["state"][0] > 1.19) for info in infos]
    assert [info["events"]["contact"] for info in infos] == at_wall
    assert set(at_wall) == {False, True}


@pytest.mark.parametrize("position", [(0.8, 0.8), (1.8, 2.8), (2.9, 1.5)])
def test_the_camera_looks_down_with_y_up(env, position):
    env.reset(options={"state": [*position, 0, 0]})
    row, column = np.argwhere(env.masks()["agent"]).mean(axis=0) + 0.5
    np.testing.assert_allclose([column / 56 - 0.2, 3.8 - row / 56], position, atol=0.03)


def test_the_walls_are_drawn_where_the_ball_cannot_go(env):
    env.reset(seed=0)
    cells = env.masks()["walls"][np.ix_(*[[5, 56, 112, 168, 218]] * 2)]
    free = [[is_free((x, y)) for x in np.arange(5) - 0.2] for y in 3.8 - np.arange(5)]
    np.testing.assert_array_equal(~cells, free)


@pytest.mark.parametrize(("distance", "solved"), [(0.499, True), (0.501, False)])
@pytest.mark.parametrize("direction", [(1, 0), (0, -1), (0.6, 0.8)])
def test_success_is_a_distance_under_the_limit_at_any_speed(env, distance, solved, direction):
    state, goal = np.array([*distance * np.array(direction), 5, -5]), np.zeros(4)
    assert env.is_success(state, goal) is solved
    assert env.goal_distance(state, goal) == pytest.approx(distance)


def test_tasks_are_independent_and_uniform_over_the_corridor(env):
    rng = np.random.default_rng(0)
    tasks = np.array([env.sample_task(rng) for _ in range(2000)])
    states = tasks.reshape(-1, 4)
    x, y = states[:, :2].T
    assert ((x <= 1.1) | (x >= 2.5) | (y >= 2.5)).all()
    np.testing.assert_allclose(states.min(axis=0), [0.5, 0.5, -5.226, -5.226], atol=0.02)
    np.testing.assert_allclose(states.max(axis=0), [3.1, 3.1, 5.226, 5.226], atol=0.02)
    assert (y >= 2.5).mean() == pytest.approx(2.6 / (2.6 + 2 * 2.0), abs=0.02)
    assert abs(np.corrcoef(tasks[:, :, 0].T)[0, 1]) < 0.07


@pytest.mark.parametrize("position", [(1.8, 1.0), (0.2, 1.0), (1.8, 3.4)])
def test_a_state_inside_a_wall_is_refused(env, position):
    with pytest.raises(InputError, match="Maze's state"):
        env.reset(options={"state": [*position, 0, 0]})


def test_a_closed_maze_can_be_reset():
    env = MazeEnv()
    frame = env.reset(seed=0)[0]["image"]
    env.close()
    env.close()
    np.testing.assert_array_equal(env.reset(seed=0)[0]["image"], frame)


def episode(env, collector, seed):
    states = [env.reset(seed=seed)[1]["state"]]
    policy = collector(env.action_space, lambda: states[-1], np.random.default_rng(seed))
    for _ in range(100):
        action = next(policy)
        assert np.abs(action).max() <= 1
        states.append(env.step_unseen(action)["state"])
        assert is_free(states[-1][:2])
    return np.array(states)


def test_legs_reach_both_arms_far_more_often_than_uniform_actions(env):
    def share(collector):
        episodes = (episode(env, collector, seed) for seed in range(30))
        return np.mean([len(set(s[s[:, 1] < 2.3, 0] > 1.8)) == 2 for s in episodes])

    assert share(maze_legs) > 0.7 > 0.4 > share(uniform)
