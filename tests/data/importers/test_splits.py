"""A source's own validation split."""

import h5py
import numpy as np
import pytest
from toy_datasets import assert_holds, imported, refusal, takes

from swm_ray.bench.recordings import write_npz, write_video
from swm_ray.data.importers.splits import held_out
from swm_ray.data.mixture import Mixture


def write_groups(path, names, masks=None):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, take in zip(names, takes([3] * len(names)), strict=True):
            file[f"{name}/image"], file[f"{name}/actions"] = take.frames, take.actions
        for mask, numbers in (masks or {}).items():
            file[f"mask/{mask}"] = np.array([f"demo_{n}" for n in numbers], "S")
    return path


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train_0 val_0 Test1", "val_0 Test1"),
        ("maze maze-val", "maze-val"),
        ("walk test", ""),
        ("valid_moves_1 valid_moves_2", ""),
        ("train valve interval", ""),
    ],
)
def test_names_that_hold_episodes_out(names, expected):
    assert held_out(names.split()) == set(expected.split())


def test_robomimics_mask(cli, tmp_path):
    masks = {"train": [0, 2, 3], "valid": [1, 4], "20_percent_valid": [3], "better": [0]}
    path = write_groups(tmp_path / "lift.hdf5", [f"data/demo_{n}" for n in range(5)], masks)
    assert imported(cli, path).validation == [1, 4]


def test_hdf5_groups_and_files(cli, tmp_path):
    path = write_groups(tmp_path / "one.h5", ["train/ep0", "train/ep1", "val/ep0"])
    assert imported(cli, path).validation == [2]
    for name in ("test", "train"):
        write_groups(tmp_path / f"two/{name}.h5", ["ep0", "ep1"])
    assert imported(cli, tmp_path / "two").validation == [0, 1]
    assert "are for validation. Raise --episodes" in refusal(cli, tmp_path / "two", "--episodes", 2)


def test_folders_of_videos(cli, tmp_path):
    episodes = takes((3, 4, 5, 6))
    for name, take in zip(("train/0", "train/1", "val/0", "test/0"), episodes, strict=True):
        write_video(tmp_path / f"clips/{name}.mp4", take.frames)
        np.save(tmp_path / f"clips/{name}.npy", take.actions)
    dataset = imported(cli, tmp_path / "clips")
    assert_holds(dataset, episodes, numbers=())
    assert dataset.validation == [2, 3]


def test_npz_files(cli, tmp_path):
    folder = write_npz(tmp_path / "source", takes())
    (folder / "ep1.npz").rename(folder / "ep1_val.npz")
    assert imported(cli, folder).validation == [1]


def test_copies_that_are_rounded_or_trimmed_are_twins(cli, tmp_path):
    first, second, third = takes((9, 10, 11))
    copies = [
        first._replace(actions=first.actions.round(2)),
        type(second)(*(part[:-1] for part in second)),
        type(third)(*(part[2:] for part in third)),
    ]
    dataset = imported(cli, write_npz(tmp_path / "source", [first, second, third, *copies]))
    assert Mixture([str(dataset.path)]).split(6).twins == [(3, 0), (4, 1), (5, 2)]
