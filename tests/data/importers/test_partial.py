"""Several cameras, rewards, and episodes that are left out."""

import json

import numpy as np
import pytest
from toy_datasets import assert_holds, cut_short, frames_of, imported, refusal, takes

from swm_ray.bench.recordings import write_lerobot, write_minari, write_npz, write_video
from swm_ray.cameras import separate_views
from swm_ray.storage.files import read_json, write_json


def with_more(folder, more, episodes=None):
    return write_npz(folder, [t._asdict() | more(t) for t in episodes or takes()])


def test_cameras_keep_their_own_sizes_and_order(cli, tmp_path):
    folder = with_more(tmp_path / "source", lambda t: {"wrist": t.frames[:, :9, :8] / 255})
    dataset = imported(cli, folder, "--image", "wrist, frames")
    assert dataset.cameras == (("wrist", 9, 8), ("frames", 16, 24))
    wrist, front = separate_views(frames_of(dataset, 1), dataset.cameras)
    np.testing.assert_array_equal(front, takes()[1].frames)
    np.testing.assert_array_equal(wrist, front[:, :9, :8])
    assert "9x8 (wrist) and 16x24 (frames)" in cli("dataset", "inspect", dataset.path).out
    assert "different names" in refusal(cli, folder, "--image", "wrist,wrist")


def test_cameras_must_agree_in_length_and_each_is_inspected(cli, tmp_path):
    folder = with_more(tmp_path / "short", lambda t: {"wrist": t.frames[1:]})
    message = refusal(cli, folder, "--image", "frames,wrist")
    assert "ep0.npz: has 5 frames of 'frames' and 4 frames of 'wrist'" in message
    folder = with_more(tmp_path / "dead", lambda t: {"wrist": 0 * t.frames})
    dataset = imported(cli, folder, "--image", "frames,wrist")
    faults = json.loads(cli("dataset", "inspect", dataset.path, "--json").out)["faults"]
    assert {"blank", "frozen"} <= {fault["kind"] for fault in faults}


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_missing_video_costs_its_episodes_alone(cli, tmp_path, version):
    episodes = takes((5, 9, 3, 4))
    root = write_lerobot(tmp_path / "robot", episodes, version, "lossless", per_file=1)
    sorted(path for path in root.rglob("*.mp4") if "wrist" in str(path))[0].unlink()
    assert "episode 0: its video" in refusal(cli, root, "--image", "top,wrist")
    words = (
        "dataset",
        "import",
        root,
        "--out",
        tmp_path / "set",
        "--image",
        "top,wrist",
        "--skip-bad",
    )
    ending = cli(*words)
    assert "Left out robot: episode 0: its video" in ending.err
    assert "3, from lerobot, 1 left out" in ending.out
    assert "already imported" in cli(*words).out
    dataset = imported(cli, root, "--image", "top,wrist", "--skip-bad")
    for number, take in enumerate(episodes[1:]):
        np.testing.assert_array_equal(
            frames_of(dataset, number), np.dstack([take.frames, ~take.frames])
        )


def test_version_2_finds_frames_by_their_time_as_lerobot_does(cli, tmp_path):
    episodes = takes()
    root = write_lerobot(tmp_path / "robot", episodes, "v2.0", "lossless")
    video = sorted(path for path in root.rglob("*.mp4") if "images.top" in str(path))[0]
    write_video(video, np.concatenate([episodes[0].frames, episodes[1].frames[:1]]))
    assert_holds(imported(cli, root, "--image", "top"), episodes)
    write_video(video, episodes[0].frames.repeat(2, axis=0), rate=60)
    assert "the video's frame rate is 60" in refusal(cli, root, "--image", "top")


def test_faulty_episodes_leave_no_trace_in_the_others(cli, tmp_path):
    episodes = takes((4,) * 7)
    episodes[0] = takes([4], (32, 32))[0]  # the odd one comes first
    episodes[2].actions[1] = np.nan
    episodes[3] = episodes[3]._replace(actions=episodes[3].actions[:2] * 100)
    cut_short(write_npz(folder := tmp_path / "source", episodes) / "ep5.npz")
    dataset = imported(cli, folder, "--skip-bad")
    assert_holds(dataset, [episodes[n] for n in (1, 4, 6)])
    assert np.abs(dataset.action_bounds).max() <= 1
    faults = read_json(dataset.path / "dataset.json")["faults"]
    assert [fault.partition(":")[0] for fault in faults] == [
        f"source/ep{n}.npz" for n in (0, 2, 3, 5)
    ]


def test_a_wrong_flag_is_not_taken_for_faulty_episodes(cli, tmp_path):
    message = refusal(cli, write_npz(tmp_path / "s", takes()), "--skip-bad", "--image", "top")
    assert "--image: there is no key 'top'" in message
    assert "3 episodes had a fault" in message


@pytest.mark.parametrize(
    ("arrays", "flags", "expected"),
    [
        (dict(rewards=[1, 2, 3], terminations=[0, 0, 1]), (), [[1, 0], [2, 0], [3, 1]]),
        (dict(rewards=[1, 2, 3, 4], terminals=[0, 0, 0, 1]), (), [[1, 0], [2, 0], [4, 1]]),
        (dict(rewards=[1, 1, 1, 1], terminals=[0, 0, 0, 1]), (), [[1, 0], [1, 0], [1, 1]]),
        (dict(rewards=[1, 2, 3, 4], dones=[0, 0, 0, 1]), (), [[1, 0], [2, 0], [3, 0]]),
        (
            dict(rewards=[0, 0, 0, 1], dones=[0, 0, 0, 1]),
            ("--terminal", "dones"),
            [[0, 0], [0, 0], [1, 1]],
        ),
        (
            dict(reward=[0, 2, 3, 4], is_terminal=[0, 0, 0, 1]),
            ("--dummy-action", "first"),
            [[2, 0], [3, 0], [4, 1]],
        ),
        (dict(rewards=[0, 0, 0, 1], done=[0, 0, 0, 1]), (), [[0, 0], [0, 0], [1, 0]]),
        (dict(terminals=[0, 0, 0, 1]), (), [[np.nan, 0], [np.nan, 0], [np.nan, 1]]),
        (dict(rewards=[1], terminations=[0, 0, 1]), (), [[np.nan, 0], [np.nan, 0], [np.nan, 1]]),
        (dict(rewards=[1, 2, 3], terminations=[1]), (), [[1, 0], [2, 0], [3, 0]]),
        (dict(score=[1, 2, 3]), ("--reward", "score"), [[1, 0], [2, 0], [3, 0]]),
    ],
)
def test_rewards_and_terminations_follow_their_actions(cli, tmp_path, arrays, flags, expected):
    folder = with_more(tmp_path / "source", lambda take: arrays, takes((4, 4)))
    np.testing.assert_array_equal(imported(cli, folder, *flags).store.outcomes(1), expected)


def test_minari_has_one_reward_an_action(cli, tmp_path):
    write_minari(folder := tmp_path / "source", takes((4, 4), (32, 32)))
    assert imported(cli, folder).store.outcomes(1).shape == (3, 2)


def test_faulty_rewards_stop_an_import_only_if_they_were_asked_for(cli, tmp_path):
    folder = with_more(tmp_path / "source", lambda take: {"reward": np.ones(4)})
    ending = cli("dataset", "import", folder, "--out", tmp_path / "set")
    assert "warning: rewards are not imported" in ending.err
    assert "ep1.npz: has 9 frames but 4 rows of 'reward'" in ending.err
    assert imported(cli, folder).store.outcomes(0) is None
    assert "ep1.npz: has 9 frames but 4 rows" in refusal(cli, folder, "--reward", "reward")


def test_rewards_change_neither_the_hash_nor_a_repeated_import(cli, tmp_path):
    folder = with_more(tmp_path / "source", lambda take: {"reward": np.ones(len(take.frames))})
    without = imported(cli, folder, "--reward", "none")
    record = read_json(file := without.path / "dataset.json")
    write_json(
        file,
        {k: v for k, v in record.items() if k not in ("cameras", "outcomes_hash", "seal")},
        sealed=True,
    )
    assert imported(cli, folder).hash == without.hash
    words = "dataset", "import", folder, "--out", without.path
    assert "already imported" in cli(*words).out
    assert cli(*words, "--reward", "reward").status == 2


@pytest.mark.parametrize(("faulty", "left"), [({0}, 4), ({3}, 4), ({1, 2, 3}, 5)])
def test_a_few_faulty_rewards_cost_their_episodes_and_many_cost_the_rewards(
    cli, tmp_path, faulty, left
):
    rewards = ([1, np.inf if number in faulty else 1] for number in range(5))
    folder = with_more(tmp_path / "source", lambda take: {"reward": next(rewards)}, takes([3] * 5))
    dataset = imported(cli, folder, "--skip-bad")
    assert (dataset.episodes, dataset.outcomes_hash is None) == (left, left == 5)
