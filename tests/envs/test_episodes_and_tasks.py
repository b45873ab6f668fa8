import numpy as np
import pytest
from toy_envs import Slider

from swm_ray import InputError, make_env
from swm_ray.config.common import EnvConfig
from swm_ray.config.swm import DataConfig
from swm_ray.envs.collectors import COLLECTORS
from swm_ray.envs.loading import check_goal_env, source_digest
from swm_ray.envs.rollouts import collect_episode
from swm_ray.envs.tasks import Attempt, draw_task
from swm_ray.errors import RunError


@pytest.mark.parametrize("collector", COLLECTORS)
def test_recorded_actions_are_legal_and_replay_to_the_recorded_frames(collector):
    env = make_env("wall")
    episode = collect_episode(env, DataConfig(collector=collector, steps=10, frame_stride=5), 0, 3)
    assert all(map(env.action_space.contains, episode.actions))
    env.reset(options={"state": episode.states[0]})
    replayed = [env.step(action) for action in episode.actions][4::5]
    np.testing.assert_allclose(
        [step[4]["state"] for step in replayed], episode.states[1:], atol=1e-4
    )
    assert np.abs(replayed[-1][0]["image"].astype(int) - episode.frames[-1]).max() <= 1


def test_an_early_end_keeps_whole_strides_and_distinct_frames():
    episode = collect_episode(Slider(ends_after=(7, 8)), DataConfig(steps=30, frame_stride=3), 0, 0)
    assert (len(episode.frames), len(episode.actions)) == (3, 6)
    assert not np.array_equal(episode.frames[0], episode.frames[-1])


def test_tasks_solved_at_the_start_are_redrawn_and_counted():
    env = Slider(tolerance=0.5)
    tasks = [draw_task(env, 0, index) for index in range(200)]
    assert not any(Attempt(env, task).solved for task in tasks)
    # Three draws in four fall within the tolerance.
    assert np.mean([task.redrawn for task in tasks]) == pytest.approx(3, abs=0.6)
    with pytest.raises(RunError, match="solved at the start"):
        draw_task(Slider(tolerance=2), 0, 0)


def test_the_goal_image_survives_an_environment_that_reuses_its_buffer():
    env = Slider()
    task = draw_task(env, 0, 0)
    assert Attempt(env, task).goal["image"][0, :, 0].argmax() == int(task.goal[0] * 32)


def test_an_attempt_leaves_the_task_as_it_was():
    env = Slider()
    task = draw_task(env, 0, 0)
    Attempt(env, task).act(np.float32([[0.1]]))
    assert task.start == draw_task(env, 0, 0).start


def test_an_edit_to_a_reexported_class_changes_its_fingerprint(tmp_path, monkeypatch):
    (package := tmp_path / "reexporter").mkdir()
    (package / "__init__.py").write_text("from .inner import Mine")
    (package / "inner.py").write_text("class Mine: pass")
    (tmp_path / "unparsable.py").write_text("class")
    monkeypatch.syspath_prepend(tmp_path)
    config = EnvConfig(name="e", entry_point="reexporter:Mine")
    before = source_digest(config)
    (package / "inner.py").write_text("class Mine: speed = 2")
    assert source_digest(config) != before
    with pytest.raises(InputError, match="SyntaxError"):
        source_digest(EnvConfig(name="e", entry_point="unparsable:Mine"))


@pytest.mark.parametrize(
    ("entry_point", "kwargs", "cause"),
    [
        ("nowhere:Env", {}, "No module named 'nowhere'"),
        ("toy_envs:Slider", {"size": 3}, "env.kwargs: .* 'size'"),
        ("toy_envs:Unsettable", {}, "reset.. to go to options"),
        ("builtins:dict", {}, "no Gymnasium environment"),
        ("gymnasium.envs.classic_control:CartPoleEnv", {}, "Box of actions"),
        ("gymnasium.envs.classic_control:PendulumEnv", {}, "'sample_task'"),
    ],
)
def test_an_unfit_environment_is_refused(entry_point, kwargs, cause):
    with pytest.raises(InputError, match=cause):
        check_goal_env(EnvConfig(name="e", entry_point=entry_point, kwargs=kwargs), False)
