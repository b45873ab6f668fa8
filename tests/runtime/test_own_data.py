"""The manual's example, from recordings to a run that needs no simulator."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from manual import blocks, commands

import swm_ray
from swm_ray.data.dataset import Dataset


def test_the_manuals_recordings_train_and_evaluate(cli, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", blocks("data.md", "python")[0]], check=True)
    importing, inspecting, training = commands(blocks("data.md", "sh")[0])
    assert cli(*importing).status == 0
    assert "Faults    none found" in cli(*inspecting).out
    dataset = Dataset.open("puck")
    assert (dataset.episodes, dataset.state_width) == (24, 2)
    assert Path("puck/contact_sheet.png").is_file()

    ending = cli(*training)
    assert ending.status == 0, ending.err
    assert "over 4 held-out windows" in ending.out
    results = json.loads(Path("runs/puck-smoke/results.json").read_text())
    metrics = results["metrics"]
    assert (results["env"], results["dataset"]["hash"]) == ("puck", dataset.hash)
    assert results["dataset"]["collector"] == "imported:npz"
    assert not [name for name in metrics if "success" in name]
    assert 0 < metrics["dynamics/rollout_error"] < 2
    assert 0.7 < metrics["plan/average_action_error"] < metrics["plan/random_action_error"]

    run = shutil.move("runs/puck-smoke", "moved")
    for folder in ("runs", "puck"):
        shutil.rmtree(folder)
    again = json.loads(cli("evaluate", run, "--fresh", "--json").out)["metrics"]
    assert again["plan/action_error"] == pytest.approx(metrics["plan/action_error"])
    assert swm_ray.load(run).plan(*np.zeros((2, 64, 64, 3), np.uint8)).shape == (25, 2)
    with pytest.raises(swm_ray.InputError, match="has no environment"):
        swm_ray.make_env(run)
