"""Every verb on a bucket, with real Ray."""

import json
import os
import tempfile

import numpy as np
import pytest
import torch
from toy_datasets import smooth_takes

import swm_ray
from swm_ray.storage.downloads import download
from swm_ray.storage.locations import tracking_folder
from swm_ray.tracking.tracker import open_client, tracking_uri


def numbers(run):
    metrics = json.loads((run / "results.json").read_bytes())["metrics"]
    return {name: value for name, value in metrics.items() if "seconds" not in name}


def done(cli, *words):
    status, out, said = cli(*words)
    assert status == 0, said
    return out + said


def logged(cli, monkeypatch, folder):
    """What `ui` shows on a machine that has never seen the runs."""
    monkeypatch.setattr("swm_ray.tracking.dashboard.serve", lambda *_, browse: None)
    monkeypatch.setenv("SWM_RAY_NODE_CACHE", tempfile.mkdtemp(dir=os.environ["XDG_STATE_HOME"]))
    home = tracking_folder(folder)
    done(cli, "ui", folder)
    client = open_client(tracking_uri(home))
    return client.search_runs([client.get_experiment_by_name("swm_ray").experiment_id])


def test_a_run_in_a_bucket_equals_a_local_one(cli, smoke_run, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = "train", "--preset", "smoke", "--out", (run := bucket / "runs/my <run>")
    assert f"Cache: {bucket}/runs/swm_cache" in done(cli, *train)
    assert numbers(run) == numbers(smoke_run)
    assert "plan      already done" in done(cli, *train, "--config", run / "config.yaml")
    assert "taken from s3://" in done(cli, "evaluate", run)
    frames = np.zeros((1, 32, 32, 3), np.uint8)
    ours, theirs = (swm_ray.load(str(one)).encode(frames).values for one in (run, smoke_run))
    assert torch.equal(ours, theirs)
    done(cli, "compare", bucket, "--out", bucket / "table")
    assert (bucket / "table/comparison.html").is_file()
    assert not any(tmp_path.iterdir())
    download(run, tmp_path / "copy")
    assert "taken from" in done(cli, "evaluate", tmp_path / "copy")


def test_a_data_set_goes_from_bucket_to_bucket(cli, bucket, s3, tmp_path, monkeypatch):
    for number, take in enumerate(smooth_takes((13, 21, 17))):
        np.savez(tmp_path / f"{number}.npz", **take._asdict())
        (bucket / f"raw/{number}.npz").upload(tmp_path / f"{number}.npz")
    (bucket / "set/.partial-import").write_bytes(b"")
    (bucket / "set/episodes/00000000-00000003/manifest.json").write_bytes(b"of a killed import")
    importing = "dataset", "import", bucket / "raw", "--out"
    done(cli, *importing, bucket / "set")
    assert "already imported" in done(cli, *importing, bucket / "set")
    assert "holds files" in cli(*importing, bucket / "raw").err
    assert "51 of 64x96" in done(cli, "dataset", "inspect", bucket / "set")
    assert (bucket / "set/contact_sheet.png").is_file()
    dry = done(
        cli,
        "train",
        "--preset",
        "smoke",
        "--data",
        f"{bucket}/set/",
        "planner.horizon=1",
        "--dry-run",
    )
    assert f"path: {bucket}/set\n" in dry
    monkeypatch.setenv("SWM_RAY_RUNS", str(bucket))
    relative = "--preset", "smoke", "--data", "set", "planner.horizon=1", "--dry-run"
    assert f"path: {bucket}/set\n" in done(cli, "train", *relative)


@pytest.mark.slow
def test_a_run_is_extended_analysed_and_shown(cli, cluster, bucket, monkeypatch):
    train = "train", "--preset", "smoke", "--out", (run := bucket / "run")
    done(cli, *train)
    before = numbers(run)
    assert "resuming from update" in done(cli, *train, "dynamics.steps=40")
    assert numbers(run / "earlier/1") == before != numbers(run)
    done(cli, "evaluate", run / "earlier/1", "--fresh")
    done(cli, "analyse", run, "--only", "probes,ssim")
    (shown,) = logged(cli, monkeypatch, run)
    assert shown.data.metrics["plan/final_distance"] == numbers(run)["plan/final_distance"]
    assert "probes/goal/sparse/value" in shown.data.metrics


@pytest.mark.slow
def test_dreamer_goes_on_from_a_bucket_as_from_a_disk(cli, cluster, bucket, tmp_path):
    for run in (bucket / "run", tmp_path / "run"):
        train = "train", "dreamer", "--preset", "smoke", "--out", run
        done(cli, *train, "train.steps=1200", "runtime.checkpoint_seconds=0.001")
        assert "resuming from agent step 1200" in done(cli, *train, "train.steps=1300")
        assert len([*run.glob("resume/*/checkpoints/*/progress.json")]) == 2
    assert numbers(bucket / "run") == numbers(tmp_path / "run")


@pytest.mark.slow
def test_a_sweep_in_a_bucket(cli, cluster, bucket, monkeypatch):
    (bucket / "spec.yaml").write_bytes(b"preset: smoke\ngrid: {planner.horizon: [1, 2]}\n")
    tune = "tune", bucket / "spec.yaml", "--out", (sweep := bucket / "sweep")
    done(cli, *tune)
    assert "2 of 2 trials are done already" in done(cli, *tune)
    assert [b"Run folder" in log.read_bytes() for log in sweep.glob("logs/*")] == [True, True]
    runs = logged(cli, monkeypatch, sweep)
    assert sorted("mlflow.parentRunId" in run.data.tags for run in runs) == [False, True, True]
