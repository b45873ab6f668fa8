import gymnasium as gym
import numpy as np
import pytest
from toy_envs import Slider
from toy_goals import own_judge, sampled_task

import swm_ray
from swm_ray import InputError, make_env
from swm_ray.config.common import EnvConfig
from swm_ray.config.data import DataConfig
from swm_ray.config.resolve import resolve
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import collect_episode
from swm_ray.envs.sources import find_sources
from swm_ray.errors import RunError
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.settings import GoalEvalConfig
from swm_ray.evaluation.tasks import Approach, Attempt, Task, draw_task, replayed_goals
from swm_ray.swm.check import check_run
from swm_ray.swm.settings import SwmConfig

DIAL = EnvConfig(name="dial", entry_point="toy_envs:Dial")


@pytest.mark.parametrize("collector", ["uniform", "uniform_legs", "wall_walk", "wall_legs"])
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


def test_a_users_collector_gives_one_hot_rows_and_pixels_are_not_stored_as_states():
    data = DataConfig(collector="toy_envs:always_up", steps=4, frame_stride=2)
    episode = collect_episode(build_env(DIAL), data, 0, 0)
    assert episode.actions.tolist() == [[0, 0, 1]] * 4
    assert episode.states.shape == episode.proprio.shape == (3, 0)


def test_events_are_counted_over_unseen_steps_too():
    env, data = make_env("pusht"), {"collector": "pusht_pusher", "steps": 40}
    every = collect_episode(env, DataConfig(**data), 0, 1)
    moved = np.abs(np.diff(every.states[:, 2:5], axis=0)).max(axis=1) > 1e-3
    fifth = collect_episode(env, DataConfig(**data, frame_stride=5), 0, 1)
    assert fifth.events["block_moved"] == pytest.approx(moved.sum(), abs=1)
    assert moved.sum() > 5


def test_steps_after_the_last_stored_frame_count_for_events_and_not_for_goals():
    env = build_env(EnvConfig(name="b", entry_point="toy_envs:Briefed", camera="rgb"))
    data = DataConfig(collector="toy_envs:always_up", steps=20, frame_stride=5)
    episode = collect_episode(env, data, 0, 1)
    assert (len(episode.actions), episode.steps, episode.events["end"]) == (10, 12, 1)
    assert episode.proprio.shape == (3, 0)
    goals = replayed_goals(env, data, 0, np.array([1]), 25)
    task = draw_task(env, goals, Judge(env, GoalEvalConfig()), 0, 0)
    assert task.steps == 10
    assert np.array_equal(task.goal.observation["image"], episode.frames[-1])


@pytest.mark.parametrize("steps", [10, 23])
def test_goals_as_far_as_an_episode_or_further_are_that_far_and_all_differ(steps):
    env, data = make_env("pusht"), DataConfig(collector="pusht_pusher", steps=10, frame_stride=5)
    goals, judge = replayed_goals(env, data, 0, np.arange(8), steps), Judge(env, GoalEvalConfig())

    def episodes(seed):
        tasks = [draw_task(env, goals, judge, seed, index) for index in range(8)]
        assert {task.steps for task in tasks} == {steps}
        return [task.route.seed for task in tasks]

    assert len({*episodes(0)}) == 8
    assert episodes(0) != episodes(1)


def test_tasks_solved_at_the_start_are_redrawn_and_counted():
    env = Slider(tolerance=0.5)
    tasks = [sampled_task(env, index) for index in range(200)]
    assert not any(env.is_success(task.start.state, task.goal.state) for task in tasks)
    # Three draws in four fall within the tolerance.
    assert np.mean([task.redrawn for task in tasks]) == pytest.approx(3, abs=0.6)
    with pytest.raises(RunError, match="solved at the start"):
        sampled_task(Slider(tolerance=2))


def test_the_goal_survives_an_environment_that_works_in_place():
    env = Slider()
    task = sampled_task(env)
    Attempt(env, own_judge(env), task).act(np.float32([[0.1]]))
    assert task.goal.observation["image"][0, :, 0].argmax() == int(task.goal.state[0] * 32)
    assert (
        task.start.state
        == sampled_task(env).start.state
        == Attempt(env, own_judge(env), task).now.state
    )


@pytest.mark.parametrize(
    ("name", "collector"), [("pusht", "pusht_pusher"), ("gym:Pendulum-v1", "uniform")]
)
def test_a_replayed_task_is_a_stretch_of_a_held_out_episode(name, collector):
    env, data = make_env(name), DataConfig(collector=collector, steps=20)
    goals, stored = (
        replayed_goals(env, data, 7, np.array([4]), 12),
        collect_episode(env, data, 7, 4),
    )
    for index in range(3):
        task = draw_task(env, goals, Judge(env, GoalEvalConfig()), 0, index)
        first = len(task.route.actions)
        assert np.array_equal(task.start.observation["image"], stored.frames[first])
        assert np.array_equal(task.goal.observation["image"], stored.frames[first + 12])
        attempt = Attempt(env, own_judge(env), task)
        attempt.act(stored.actions[first : first + 12])
        assert np.array_equal(attempt.now.state, task.goal.state)


@pytest.mark.parametrize(
    ("rule", "verdicts"),
    [
        ({}, [None, None]),
        ({"success_distance": 0.05}, [False, True]),
        ({"success_rule": "toy_envs:within_a_tenth"}, [False, True]),
    ],
)
def test_without_a_state_frames_are_judged_by_the_cards_rule(rule, verdicts):
    env, data = build_env(DIAL), DataConfig(collector="toy_envs:always_up", steps=20)
    judge = Judge(env, GoalEvalConfig(**rule))
    task = draw_task(env, replayed_goals(env, data, 0, np.array([1]), 20), judge, 0, 0)
    assert judge.distance(task.start, task.goal) == pytest.approx(0.2, abs=0.005)
    attempt = Attempt(env, judge, task)
    attempt.act(np.ones(17, int))
    assert [judge.solved(now, task.goal) for now in (task.start, attempt.now)] == verdicts


def test_an_edit_to_a_reexported_class_changes_its_fingerprint(tmp_path, monkeypatch):
    (package := tmp_path / "reexporter").mkdir()
    (package / "__init__.py").write_text("from .inner import Mine")
    (package / "inner.py").write_text("class Mine: pass")
    (tmp_path / "unparsable.py").write_text("class")
    monkeypatch.syspath_prepend(tmp_path)
    config = SwmConfig(env=EnvConfig(name="e", entry_point="reexporter:Mine"))
    before = find_sources(config)
    (package / "inner.py").write_text("class Mine: speed = 2")
    assert find_sources(config) != before
    with pytest.raises(InputError, match="SyntaxError"):
        find_sources(SwmConfig(env=EnvConfig(name="e", entry_point="unparsable:Mine")))


def test_an_edit_to_a_file_among_the_arguments_changes_the_fingerprint(tmp_path):
    config = resolve("wall", settings=[("env.kwargs.background", str(tmp_path / "a.png"))])
    digests = set()
    for content in (b"one", b"two"):
        (tmp_path / "a.png").write_bytes(content)
        digests.add(str(find_sources(config)))
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("entry_point", "settings", "cause"),
    [
        ("nowhere:Env", {}, "No module named 'nowhere'"),
        ("toy_envs:Slidr", {}, "Did you mean 'Slider'"),
        ("gym:cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("gym:toy_envs:Zzz-v0", {}, "must call gymnasium.register"),
        ("toy_envs:Slider", {"env.kwargs.size": 3}, "env.kwargs: .* 'size'"),
        ("toy_envs:Unsettable", {}, "reset.. to go to options"),
        ("builtins:dict", {}, "no Gymnasium environment"),
        ("toy_envs:Counting", {}, "gives no frames"),
        ("toy_envs:Cameras", {}, "env.camera to one of: eyes.front, eyes.wrist"),
        ("toy_envs:Cameras", {"env.camera": "eyes.frnt"}, "Did you mean 'eyes.front'"),
        ("toy_envs:Faulty", {}, r"ZeroDivisionError: the simulator broke .*toy_envs\.py, line"),
        ("toy_envs:Dial", {"env.kwargs.seeded": False}, "repeat an episode from the same seed"),
        ("toy_envs:Dial", {"env.kwargs.legacy": True}, "terminated, truncated"),
        ("toy_envs:Briefed", {}, "is a Text space, .* Set env.camera"),
        (
            "toy_envs:Briefed",
            {"env.camera": "rgb", "env.kwargs.lasts": 3, "dynamics.model": "vit"},
            "before the 5 steps",
        ),
        ("toy_envs:Dial", {"dynamics.proprio": True}, "dynamics.proprio"),
        ("toy_envs:Dial", {"planner.name": "gd"}, "gd cannot plan over discrete"),
        ("toy_envs:Dial", {"data.collector": "toy_envs:too_far"}, "gave 2, which is not in"),
        ("toy_envs:Dial", {"data.collector": "unifrom"}, "Did you mean 'uniform'"),
        ("toy_envs:Dial", {"eval.success_rule": "toy_envs:absent"}, "eval.success_rule: cannot"),
    ],
)
def test_an_unfit_environment_is_refused(entry_point, settings, cause):
    named = {"env.name": "e", "env.entry_point": entry_point}
    with pytest.raises(InputError, match=cause):
        check_run(resolve(settings=(named | settings).items()), None, {})


def test_passing_the_goal_counts_at_any_step_and_a_time_limit_ends_no_attempt():
    env = gym.wrappers.TimeLimit(Slider(tolerance=0.04), 2)
    start, goal = (Approach(0, np.array([x])) for x in (0.1, 0.4))
    task = Task(start, start.follow(env), goal.follow(env), 0, 0, 0)
    (attempt := Attempt(env, own_judge(env), task)).act(np.full((2, 1), 0.1, np.float32))
    assert not attempt.passed
    attempt.act(np.full((3, 1), 0.1, np.float32))
    assert (attempt.passed, attempt.solved) == (True, False)
    assert attempt.now.state == pytest.approx([0.6])


def test_the_distance_reads_the_chosen_entries():
    env = swm_ray.make_env("wall")
    one, other = (Approach(0, np.array(state)).follow(env) for state in ([10, 20], [13, 24]))
    judges = [Judge(env, GoalEvalConfig(state_entries=e)) for e in (None, [1], [2])]
    assert [judge.distance(one, other) for judge in judges[:2]] == pytest.approx([5, 4])
    with pytest.raises(InputError, match="has entries 0 to 1"):
        judges[2].distance(one, other)
