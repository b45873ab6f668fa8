import h5py
import hdf5plugin
import numpy as np
import pytest
from toy_datasets import assert_holds, cut_short, imported, refusal, takes

from swm_ray.bench.recordings import Take, png
from swm_ray.data.importers import source
from swm_ray.data.importers.decoders import bands

STEPS = np.arange(17)
MARKS = {
    "stable-worldmodel": {"ep_len": [5, 9, 3], "ep_offset": [0, 5, 14]},
    "ends": {"meta/episode_ends": [5, 14, 17]},
    "d4rl": {"terminals": STEPS == 4, "timeouts": STEPS == 13},
    "numbers": {"episode_index": np.repeat([7, 8, 2], [5, 9, 3])},
    "starts": {"is_first": np.isin(STEPS, [0, 5, 14])},
}


def write(path, arrays, **options):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "a") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return path


def joined(episodes):
    return Take(*map(np.concatenate, zip(*episodes, strict=True)))._asdict()


def test_robomimic_groups_sort_numerically_and_keys_can_be_joined(cli, tmp_path):
    episodes = takes([3 + n % 4 for n in range(12)])
    path = write(tmp_path / "lift.hdf5", {"mask/train": np.array([b"demo_0"])})
    for number, take in enumerate(episodes):
        demo = {
            "obs/agentview_image": take.frames,
            "next_obs/agentview_image": take.frames[::-1],
            "obs/eef_pos": take.proprio[:, :2],
            "next_obs/eef_pos": take.proprio[:, 1:],
            "obs/gripper": take.proprio[:, 2],
            "actions": take.actions,
            "states": take.states,
            "dones": np.ones(len(take.frames)),
        }
        write(path, {f"data/demo_{number}/{key}": demo[key] for key in demo})
    assert_holds(imported(cli, path, "--proprio", "eef_pos, gripper"), episodes)
    assert "there is no key 'hand'. Choose from: 'actions' [2]" in refusal(
        cli, path, "--proprio", "hand"
    )
    with h5py.File(path, "a") as file:
        del file["data/demo_10/actions"]
    assert "data/demo_10: lacks 'actions'" in refusal(cli, path)


@pytest.mark.parametrize("marks", MARKS)
def test_flat_arrays_are_cut_at_their_marks(cli, tmp_path, monkeypatch, marks):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 40)
    monkeypatch.setattr(bands, "_BAND_BYTES", 100)
    episodes = takes()
    for take in episodes:
        take.actions[-1] = np.nan  # as stable-worldmodel pads
    path = write(tmp_path / "flat.h5", joined(episodes), **hdf5plugin.Blosc())
    assert_holds(imported(cli, write(path, MARKS[marks])), episodes)


def test_a_file_an_episode_with_encoded_frames(cli, tmp_path):
    episodes = takes()
    for number, take in enumerate(episodes):
        arrays = take._asdict()
        path = tmp_path / f"aloha/episode_{number + 9}.hdf5"
        files = np.array(
            [np.frombuffer(png(f), np.uint8) for f in arrays.pop("frames")] + [None], object
        )
        write(write(path, arrays), {"images/top": files[:-1]}, dtype=h5py.vlen_dtype(np.uint8))
    assert_holds(imported(cli, tmp_path / "aloha"), episodes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "says where episodes end"),
        ({"ep_len": [5, 9, 4]}, "episode 2: 'ep_len' puts it at rows 14 to 18, but there are 17"),
        ({"ep_len": [5, 9, 2]}, "episode 2: 'ep_len' ends it, the last, at row 16"),
        ({"ep_len": [5, 9, 3], "actions": np.zeros((16, 2))}, "episode 0: 'actions' has 16 rows"),
        ({"ep_len": [5, 9, 3], "actions": np.zeros((19, 2))}, "episode 0: 'actions' has 19 rows"),
    ],
)
def test_mismatched_lengths(cli, tmp_path, changes, message):
    assert message in refusal(cli, write(tmp_path / "flat.h5", joined(takes()) | changes))


def test_a_truncated_file_is_refused(cli, tmp_path):
    path = write(tmp_path / "flat.h5", joined(takes()) | MARKS["ends"])
    cut_short(path)
    assert f"{path}: cannot be read" in refusal(cli, path)
