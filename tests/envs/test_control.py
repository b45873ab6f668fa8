import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from swm_ray.envs.control import TASKS, ControlEnv
from swm_ray.envs.headless import prepare_mujoco
from swm_ray.errors import InputError


@pytest.fixture(scope="module")
def suite():
    prepare_mujoco()
    from dm_control import suite

    return suite


def test_the_task_table_is_dm_controls(suite):
    assert sorted(TASKS.values()) == sorted(suite.ALL_TASKS)
    assert TASKS["ball_in_cup_catch"] == ("ball_in_cup", "catch")
    assert TASKS["cartpole_swingup_sparse"] == ("cartpole", "swingup_sparse")


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_gymnasiums_checker_passes():
    with ControlEnv("ball_in_cup_catch", size=32, fast_render=True) as env:
        check_env(env)


def test_action_repeat_holds_over_three_episodes_that_time_out(suite):
    plain = suite.load("cartpole", "balance")
    action = np.array([0.01], dtype=np.float32)
    with ControlEnv("cartpole_balance", size=16, action_repeat=300, fast_render=True) as env:
        for episode in range(3):
            info = env.reset(seed=None if episode else 0)[1]
            plain.reset()
            with plain.physics.reset_context():
                plain.physics.set_state(info["state"])
            for frames in (300, 300, 300, 100):
                _, reward, terminated, truncated, info = env.step(action)
                assert reward == pytest.approx(
                    sum(plain.step(action).reward for _ in range(frames))
                )
                np.testing.assert_allclose(info["state"], plain.physics.get_state())
                assert (terminated, truncated) == (False, frames == 100)
            with pytest.raises(gym.error.ResetNeeded):
                env.step(action)


def test_a_tasks_own_end_is_terminal():
    with ControlEnv("lqr_lqr_2_1", size=16, fast_render=True) as env:
        env.reset(seed=0)
        assert env.action_space == gym.spaces.Box(-1, 1, (1,))  # where dm_control has 1e10
        env.physics.reset()  # LQR ends when it is at rest in the origin
        assert env.step(np.zeros(1))[2:4] == (True, False)


def test_the_picture_is_dm_controls_unless_it_is_fast(suite):
    plain = suite.load("cheetah", "run").physics
    with ControlEnv("cheetah_run") as env, ControlEnv("cheetah_run", fast_render=True) as fast:
        observation, info = env.reset(seed=0)
        with plain.reset_context():
            plain.set_state(info["state"])
        expected = plain.render(64, 64, camera_id=0).astype(int)
        plain.free()
        assert np.abs(observation["image"] - expected).mean() < 0.05
        assert 0.3 < np.abs(fast.reset(seed=0)[0]["image"] - expected).mean() < 5


def test_frames_are_fresh_and_may_exceed_mujocos_default_buffer():
    with ControlEnv("pendulum_swingup", size=500, fast_render=True) as env:
        first = env.reset(seed=0)[0]["image"]
        second = env.reset(seed=1)[0]["image"]
    assert first.shape == (500, 500, 3)
    assert first.flags.c_contiguous
    assert (first != second).any()


def test_closing_one_environment_leaves_another_drawing():
    with ControlEnv("pendulum_swingup", fast_render=True) as env:
        before = env.reset(seed=0)[0]["image"]
        with ControlEnv("reacher_easy", fast_render=True) as other:
            other.reset(seed=0)
        np.testing.assert_array_equal(env.render(), before)


def test_actions_have_the_tasks_own_bounds():
    with ControlEnv("quadruped_walk", size=16, fast_render=True) as env:
        assert env.action_space.dtype == np.float32
        np.testing.assert_allclose(env.action_space.high[:3], [1, 1.1, 0.8])
        env.reset(seed=0)
        for action in (np.zeros(3), np.full(12, np.nan)):
            with pytest.raises(InputError, match="12 finite numbers"):
                env.step(action)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(task="cheeta_run"), "Did you mean 'cheetah_run'"),
        (dict(task="cheetah_run", size=64.0), "size: 64.0"),
        (dict(task="cheetah_run", action_repeat=0), "action_repeat: 0"),
        (dict(task="cheetah_run", fast_render="no"), "true or false"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        ControlEnv(**arguments)
