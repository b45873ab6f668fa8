import json
import shutil

import numpy as np
import pytest
from PIL import Image
from toy_datasets import imported, takes

from swm_ray.bench.recordings import write_npz
from swm_ray.data.dataset import Dataset
from swm_ray.errors import InputError
from swm_ray.storage.files import read_json, write_json


def inspected(cli, dataset, status=0):
    ending = cli("dataset", "inspect", dataset.path, "--json")
    assert ending.status == status
    report = json.loads(ending.out)
    return report, {fault["kind"]: fault["episodes"] for fault in report["faults"]}


def test_sound_data_has_its_counts_and_no_faults(cli, tmp_path):
    episodes = [t._replace(frames=t.frames.clip(10, 240)) for t in takes(range(16, 35))]
    dataset = imported(cli, write_npz(tmp_path / "source", episodes))
    report, faults = inspected(cli, dataset)
    assert (report["episodes"], report["frames"], report["pixels"]) == (19, 475, [10, 240])
    assert (report["lengths"], faults) == ({"min": 16, "median": 25, "max": 34}, {})
    for name, kept in (("actions", -1), ("proprio", None), ("states", None)):
        rows = np.concatenate([getattr(take, name)[:kept] for take in episodes]).astype(float)
        expected = dict(low=rows.min(0), high=rows.max(0), mean=rows.mean(0), std=rows.std(0))
        for key, values in expected.items():
            np.testing.assert_allclose(report["ranges"][name][key], values)
    text = cli("dataset", "inspect", dataset.path).out
    assert "16 to 34 frames, median 25" in text
    assert f"Sheet     {dataset.path / 'contact_sheet.png'}" in text


def test_each_fault_is_found_in_its_episode(cli, tmp_path):
    episodes = takes([20] * 8 + [15])
    for take in episodes:
        take.actions[:, 1], take.actions[0, 0] = 0.5, 0
    episodes[1].frames[7] = 30, 60, 90
    episodes[2].frames[9:] = episodes[2].frames[9]
    episodes[3].frames[12:] = episodes[3].frames[12]  # a pause, which is no fault
    episodes[5] = episodes[4]
    episodes[6].actions[3, 0] = 1.5
    dataset = imported(cli, write_npz(tmp_path / "source", episodes))
    record = read_json(dataset.path / "dataset.json") | {"action_bounds": [[-1, -1], [1, 1]]}
    write_json(dataset.path / "dataset.json", record, sealed=True)
    assert inspected(cli, dataset)[1] == {
        "blank": [1],
        "frozen": [2],
        "duplicate": [5],
        "out_of_bounds": [6],
        "short": [8],
        "constant_actions": [],
        "late_actions": [],
    }
    text = cli("dataset", "inspect", dataset.path).out
    sheet = np.asarray(Image.open(dataset.path / "contact_sheet.png"))
    assert (sheet == (30, 60, 90)).all(2).sum() > 1000
    assert "episode 8: fewer than 16 frames" in text
    assert "actions that never change: 1\n" in text


def test_discrete_actions_are_given_as_shares(cli, tmp_path):
    episodes = [t._replace(actions=np.arange(17) % 4 // 3 * 2) for t in takes([17, 17])]
    text = cli("dataset", "inspect", imported(cli, write_npz(tmp_path / "s", episodes)).path).out
    assert "0: 75.0% of steps" in text
    assert "never taken, whose effect cannot be learned: 1\n" in text


def test_a_damaged_shard_is_reported_and_kept(cli, tmp_path):
    dataset = imported(cli, write_npz(tmp_path / "source", takes([3] * 18)))
    pixels = dataset.store.path(0) / "pixels.npy"
    pixels.write_bytes(pixels.read_bytes()[:-9])
    report, faults = inspected(cli, dataset, status=1)
    assert (faults["damaged"], faults["short"]) == (list(range(16)), [16, 17])
    assert report["contact_sheet"]
    with pytest.raises(InputError, match=r"pixels\.npy: is missing or damaged"):
        Dataset.open(dataset.path).store.verify()
    assert pixels.exists()
    shutil.rmtree(dataset.store.path(1))
    assert inspected(cli, dataset, status=1)[0]["contact_sheet"] is None


def test_the_sheet_shows_first_and_last_frames_and_replaces_only_a_sheet(cli, tmp_path):
    episodes = takes([30] * 20)
    episodes[0].frames[0, :8], episodes[19].frames[29, :8] = (255, 0, 255), (0, 255, 255)
    dataset, path = imported(cli, write_npz(tmp_path / "source", episodes)), tmp_path / "a/b.png"
    for _ in range(2):
        assert cli("dataset", "inspect", dataset.path, "--out", path).status == 0
    sheet = np.asarray(Image.open(path))
    first, last = (np.argwhere((sheet == c).all(2)) for c in ((255, 0, 255), (0, 255, 255)))
    assert len(first) == len(last) > 1000
    assert (first.max(0) < last.min(0)).all()
    Image.new("RGB", (4, 4)).save(path)
    assert "is no contact sheet" in cli("dataset", "inspect", dataset.path, "--out", path).err
    assert Image.open(path).size == (4, 4)


def test_the_validation_split_and_twins_are_shown(cli, tmp_path):
    first, second, third = takes()
    (tmp_path / "source").mkdir()
    write_npz(tmp_path / "source/train", [first, second, first])
    write_npz(tmp_path / "source/val", [third, first])
    dataset = imported(cli, tmp_path / "source")
    report, _ = inspected(cli, dataset)
    assert (report["validation"], report["twins"]) == ([3, 4], [[0, 2, 4]])
    text = cli("dataset", "inspect", dataset.path).out
    assert "2, the source's validation split: 3, 4\n" in text
    assert "3 episodes, in 1 group of equal ones\n" in text
