"""The manual's example, from recordings to a run that needs no simulator."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from manual import blocks, commands, write_files

import swm_ray
from swm_ray.data.dataset import Dataset
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.swm.interpret.analyst import SwmAnalyst


@pytest.mark.slow
def test_the_manuals_recordings_train_and_evaluate(cli, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(page := "tutorial/data.md", tmp_path)
    subprocess.run([sys.executable, "record.py"], check=True)
    importing, inspecting, training = commands("".join(blocks(page, "sh")))
    assert cli(*importing).status == 0
    assert "Faults    none found" in cli(*inspecting).out
    dataset = Dataset.open("puck")
    assert (dataset.episodes, dataset.state_width) == (60, 2)
    assert Path("puck/contact_sheet.png").is_file()

    ending = cli(*training, "--preset", "smoke", "sae.steps=20", "dynamics.steps=20")
    assert ending.status == 0, ending.err
    assert "over 4 held-out clips" in ending.out
    results = json.loads(Path("runs/puck/results.json").read_text())
    metrics = results["metrics"]
    assert (results["env"], results["dataset"]["hash"]) == ("puck", dataset.hash)
    assert results["dataset"]["collector"] == "imported:npz"
    assert not [name for name in metrics if "success" in name]
    assert 0 < metrics["dynamics/rollout_error"] < 2
    assert 0.7 < metrics["plan/average_action_error"] < metrics["plan/random_action_error"]

    run = shutil.move("runs/puck", "moved")
    shutil.rmtree("runs")
    shutil.move("puck", "elsewhere")
    assert "Name its place with --data" in cli("analyse", run).err
    assert cli("analyse", run, "--data", "elsewhere", "--dry-run").status == 0
    shutil.rmtree("elsewhere")
    again = json.loads(cli("evaluate", run, "--fresh", "--json").out)["metrics"]
    assert again["plan/action_error"] == pytest.approx(metrics["plan/action_error"])
    assert swm_ray.load(run).plan(*np.zeros((2, 64, 64, 3), np.uint8)).shape == (25, 2)
    with pytest.raises(swm_ray.InputError, match="has no environment"):
        swm_ray.make_env(run)


@pytest.mark.slow
def test_recordings_without_states_are_analysed_as_far_as_they_can_be(cli, cluster, tmp_path):
    rng = np.random.default_rng(0)
    (source := tmp_path / "recordings").mkdir()
    for index in range(8):
        actions = rng.integers(3, size=60)
        frames = np.zeros((61, 20, 30, 3), np.uint8)
        frames[np.arange(61), :, np.cumsum([15, *(actions - 1)]) % 30] = 255
        np.savez(source / f"{index}.npz", image=frames, action=actions)
    assert cli("dataset", "import", source, "--out", tmp_path / "data").status == 0
    settings = [f"analysis.after_training={','.join(SwmAnalyst.parts)}", "analysis.clip_steps=5"]
    ending = cli(
        "train",
        "--data",
        tmp_path / "data",
        "--preset",
        "smoke",
        "--out",
        tmp_path / "run",
        *settings,
    )
    assert ending.status == 0, ending.err
    record = read_analysis(tmp_path / "run")
    assert record["probes"]["goal"] == {"skipped": "the episodes have no states"}
    assert record["probes"]["action"]["held_out_frames"] == 2 * 12
    assert record["iou"] == {"skipped": "the run has no simulator to give masks"}
    assert "no states or masks" in record["atlas"]["sparse"]["selectivity"]["skipped"]
    changed = record["interventions"]["sparse"]
    assert (changed["rule"], changed["zero_chosen"]["prediction_change"] > 0) == (
        "actions move most",
        True,
    )
    assert changed["none"]["planning"] == record["shifts"]
    printed = " ".join(cli("analyse", tmp_path / "run").out.split())
    assert "Shifts Skipped: the run has no simulator to carry plans out." in printed
    assert "Heat maps of the sparse features" in (tmp_path / "run/report.html").read_text()
