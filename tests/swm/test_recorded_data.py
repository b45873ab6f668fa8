"""What a run on an imported data set keeps and refuses. The manual's example trains on one."""

import json
import os
import shutil

import numpy as np
import pytest

from swm_ray import InputError, make_env
from swm_ray.config.data import DataConfig
from swm_ray.config.resolve import resolve
from swm_ray.data.dataset import Dataset
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.excerpts import Excerpts, keep_excerpts
from swm_ray.data.shards import cut
from swm_ray.data.splits import Split
from swm_ray.engine.collect import TakeRecorded, held_out, recorded_digest
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import collect_episode
from swm_ray.evaluation.goals import choose_goals
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.tasks import draw_task
from swm_ray.storage.run_folder import RunFolder, StageRecord
from swm_ray.swm.check import check_run

STEPS = [30, 12, 33, 41, 6, 26, 31, 37]


@pytest.fixture(scope="module")
def episodes():
    env = make_env("pusht")
    return [
        collect_episode(env, DataConfig(collector="pusht_pusher", steps=steps), 5, index)
        for index, steps in enumerate(STEPS)
    ]


@pytest.fixture
def dataset(cli, episodes, tmp_path):
    (source := tmp_path / "pushes").mkdir()
    for index, one in enumerate(episodes):
        arrays = {"image": one.frames, "action": one.actions, "state": one.states}
        np.savez(source / f"{index}.npz", **arrays)
    ending = cli("dataset", "import", source, "--out", tmp_path / "my data")
    assert ending.status == 0, ending.err
    return tmp_path / "my data"


def keep(root, store, config):
    frameskip = config.dynamics.frameskip
    needs = config.planner.horizon, -(-config.eval.goal_steps // frameskip)
    keep_excerpts(root, store, held(config), frameskip, needs, config.seed)


def held(config):
    return Split().held_out(config.data.episodes, config.data.holdout)


def taken(dataset, env=None, **settings):
    given = {"data.path": dataset, "preset": "smoke", **settings}
    config = resolve(env, settings=given.items())
    store = EpisodeStore(dataset.parent / "taken", cut(config.data.episodes, 3))
    take = TakeRecorded(config, store).prepare(None)
    for shard in store.missing():
        take(shard)
    return config, store


def test_a_stride_keeps_every_fifth_frame_and_all_actions_between(dataset, episodes):
    _, store = taken(dataset, **{"data.frame_stride": 5})
    assert store.lengths.tolist() == [steps // 5 + 1 for steps in STEPS]
    kept = store.excerpt(3)
    assert np.array_equal(list(kept.frames), episodes[3].frames[::5])
    assert np.array_equal(kept.actions, episodes[3].actions[:40])


def test_a_run_keeps_windows_of_held_out_episodes_alone(dataset, episodes, tmp_path):
    config, store = taken(dataset)
    keep(tmp_path / "kept", store, config)
    excerpts = Excerpts(tmp_path / "kept", 5, "planner.horizon")
    found = {
        (index, first)
        for window in map(excerpts.__getitem__, range(len(excerpts)))
        for index, one in enumerate(episodes)
        for first in range(len(one.actions))
        if np.array_equal(one.actions[first : first + 25], window.actions)
        and np.array_equal(one.frames[first : first + 26 : 5], list(window.frames))
    }
    assert found == {(3, 0), (3, 5), (3, 10), (3, 15), (7, 0), (7, 5), (7, 10)}
    apart = [excerpts[number].actions[0].tolist() for number in excerpts.order(0)[:2]]
    assert sorted(apart) == sorted(one.actions[0].tolist() for one in episodes[3::4])
    with pytest.raises(InputError, match=r"asks for 45 steps, .* at most 40"):
        Excerpts(tmp_path / "kept", 9, "planner.horizon")


def test_with_a_simulator_goals_come_from_the_recorded_states(dataset, episodes, tmp_path):
    config, store = taken(dataset, "pusht")
    run, env = RunFolder(tmp_path / "run"), make_env("pusht")
    keep(run.excerpts_path, store, config)
    goals, source = choose_goals(run, config, env)
    assert source == "25 steps of held-out recorded episodes"
    task = draw_task(env, goals, Judge(env, config.eval), 0, 0)
    ends = np.array([task.start.state, task.goal.state])
    recorded = [
        one.states[[n, n + 25]] for one in episodes[3::4] for n in range(len(one.states) - 25)
    ]
    assert min(np.abs(pair - ends).max() for pair in recorded) < 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dreamer"], "needs an environment beside --data"),
        (["data.episodes=9"], "has 8 episodes"),
        (["planner.horizon=9"], "at most 37. Lower planner.horizon"),
        (["--env", "pusht", "--preset", "smoke", "eval.goal_steps=41"], "at most 40 steps away"),
        (["--env", "gym:CartPole-v1"], "has actions of 2 numbers, but 'CartPole-v1' takes"),
    ],
)
def test_settings_that_the_data_cannot_serve_are_refused(cli, dataset, words, cause):
    ending = cli("train", *words, "--data", dataset, "--dry-run")
    assert (ending.status, cause in ending.err) == (2, True), ending.err


def test_a_small_data_set_holds_one_episode_out_and_a_damaged_one_is_left_alone(cli, dataset):
    config = json.loads(cli("train", "--data", dataset, "--dry-run", "--json").out)["config"]
    assert (config["data"]["episodes"], config["data"]["holdout"]) == (8, 1 / 8)
    assert config["env"]["entry_point"] is None
    shard = Dataset.open(dataset).store.path(0)
    (shard / "actions.npy").write_bytes(b"cut")
    assert "actions.npy: is missing or damaged" in cli("train", "--data", dataset).err
    assert (shard / "pixels.npy").exists()
    shutil.rmtree(dataset)
    assert "swm-ray dataset import" in cli("train", "--data", dataset).err


@pytest.fixture
def choices(cli, tmp_path):
    """Imports the same two episodes, which take two of Dial's three actions, under some flags."""

    def imported(name, first, *flags):
        (source := tmp_path / f"{name}-source").mkdir()
        for number in range(2):
            frames, actions = np.full((31, 8, 8), 9 + number, np.uint8), first + np.arange(30) % 2
            np.savez(source / f"{number}.npz", image=frames, action=actions)
        assert cli("dataset", "import", source, "--out", tmp_path / name, *flags).status == 0
        return tmp_path / name

    return imported


def test_the_same_rows_under_other_action_labels_miss_the_cache(choices):
    paths = choices("from-0", 0), choices("from-1", 1)
    assert len({Dataset.open(path).hash for path in paths}) == 1
    assert len({recorded_digest(resolve(settings=[("data.path", path)])) for path in paths}) == 2


def test_data_that_lacks_one_of_the_simulators_actions_is_widened(choices):
    named = {"env.name": "dial", "env.entry_point": "toy_envs:Dial"}
    config, store = taken(choices("data", 0), **named)
    check_run(config, None, {})
    assert store.excerpt(0).actions[:2].tolist() == [[0, 1, 0], [0, 0, 1]]


def test_actions_beyond_the_simulators_bounds_get_a_warning(cli, tmp_path):
    for number in range(2):
        frames, actions = np.ones((31, 8, 8), np.uint8), np.linspace([100, number], [300, 1], 30)
        np.savez(tmp_path / f"{number}.npz", image=frames, action=actions)
    cli("dataset", "import", tmp_path, "--out", tmp_path / "data")
    warnings = cli("train", "--env", "wall", "--data", tmp_path / "data", "--dry-run").err
    assert "Check that their units are the same" in warnings
    assert "frames of [8, 8, 3]" in warnings


def test_short_episodes_are_no_fault_where_goals_come_from_the_collector(choices, tmp_path):
    named = {"env.name": "dial", "env.entry_point": "toy_envs:Dial", "eval.goal_steps": 35}
    config, store = taken(choices("data", 0), **named)
    check_run(config, None, {})
    run = RunFolder(tmp_path / "run")
    keep(run.excerpts_path, store, config)
    run.finish("collect", StageRecord("key", {}, 0))
    _, source = choose_goals(run, config, build_env(config.env))
    assert source == "35 steps of held-out uniform_legs episodes"


def test_a_run_keeps_the_one_piece_that_is_long_enough_for_a_goal(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("swm_ray.data.excerpts._PIECES", 1)
    for seed in range(4):
        config, store = taken(dataset, "pusht", seed=seed, **{"eval.goal_steps": 40})
        check_run(config, None, {})
        keep(tmp_path / "kept", store, config)
        assert len(Excerpts(tmp_path / "kept", 8, "eval.goal_steps")) == 1


def test_recordings_that_were_saved_twice_are_never_on_both_sides(cli, cluster, episodes, tmp_path):
    (source := tmp_path / "twice").mkdir()
    for index, one in enumerate(one for one in episodes for _ in range(2)):
        np.savez(source / f"{index:02}.npz", image=one.frames, action=one.actions)
    cli("dataset", "import", source, "--out", tmp_path / "data")
    words = ("--preset", "smoke", "--until", "collect", "--out", tmp_path / "run")
    ending = cli("train", "--data", tmp_path / "data", *words, "data.holdout=0.125")
    assert ending.status == 0, ending.err
    run = RunFolder(tmp_path / "run")
    assert np.flatnonzero(held_out(run, run.config())).tolist() == [14, 15]


@pytest.mark.parametrize("name", ["actions.npy", "pixels.npy", "dataset.json"])
def test_damage_that_keeps_sizes_and_dates_is_refused(cli, dataset, name):
    file = next(dataset.rglob(name))
    before, content = file.stat(), bytearray(file.read_bytes())
    content[content.index(b'"longest": 4') + 12 if name == "dataset.json" else -9] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    ending = cli("train", "--data", dataset, "--preset", "smoke", "--out", dataset.parent / "run")
    assert (ending.status, name in ending.err, "Ray:" in ending.err) == (2, True, False)
