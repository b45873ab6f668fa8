"""Whole runs of the smoke preset on a real Ray."""

import base64
import io
import json
import re
import shutil

import pytest
from PIL import Image
from safetensors.numpy import load_file

from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import open_client, tracking_uri

PROMISED = {
    "plan/success_rate",
    "plan/episodes",
    "plan/random_success_rate",
    "plan/solved_at_start",
    "plan/seconds_per_plan",
    "plan/token_ops",
    "sae/explained_variance",
    "sae/dead_fraction",
}


def results(run):
    return json.loads((run / "results.json").read_text())


def tracked(folder):
    client = open_client(tracking_uri(folder))
    return client, client.search_runs([client.get_experiment_by_name("swm_ray").experiment_id])


def test_results_hold_the_promised_fields(smoke_run):
    found = results(smoke_run)
    assert [found[key] for key in ("format", "method", "env", "seed")] == [1, "swm", "wall", 0]
    assert found["metrics"].keys() >= PROMISED
    assert found["metrics"]["sae/explained_variance"] > 0.5
    assert found["dataset"]["collector"] == "wall_legs"
    assert re.fullmatch("[0-9a-f]{64}", found["dataset"]["hash"])
    assert found["versions"].keys() >= {"torch", "ray", "swm_ray"}
    assert found["seconds"].keys() == {
        "collect",
        "encode",
        "sae",
        "route",
        "dynamics",
        "plan",
        "total",
    }


def test_the_report_stands_alone_and_keeps_text_as_text(smoke_run):
    page = (smoke_run / "report.html").read_text()
    assert "<h1>smoke &lt;&amp;&gt;</h1>" in page
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)', page))
    assert 'alt="Dynamics loss"' in page
    assert page.index("does not clearly beat random actions") < page.index("95% interval")
    animations = re.findall('data:image/webp;base64,([^"]*)', page)
    assert (len(animations), page.count('alt="Route of task')) == (4, 2)
    assert "with the terminal cost in place of the route" in page
    assert Image.open(io.BytesIO(base64.b64decode(animations[0]))).n_frames > 5


def test_a_finished_command_repeats_nothing_and_mlflow_has_it_once(cli, smoke_run):
    before = (smoke_run / "results.json").read_bytes()
    ending = cli("train", "--config", smoke_run / "config.yaml", "--out", smoke_run, "--json")
    assert json.loads(ending.out)["metrics"] == results(smoke_run)["metrics"]
    assert "Ray:" not in ending.err
    assert (smoke_run / "results.json").read_bytes() == before

    client, (run,) = tracked(smoke_run.parent)
    assert run.info.status == "FINISHED"
    assert run.data.params["sae.top_k"] == "128"
    assert run.data.metrics.items() >= results(smoke_run)["metrics"].items()
    curve = client.get_metric_history(run.info.run_id, "dynamics/train_loss")
    assert sorted(point.step for point in curve) == list(range(2, 21, 2))
    files = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert files == {"config.yaml", "results.json", "report.html"}


def test_evaluate_tries_other_settings_on_a_moved_run(cli, smoke_run, tmp_path):
    moved = shutil.copytree(smoke_run, tmp_path / "moved")
    same = json.loads(cli("evaluate", moved, "--json", "--fresh").out)
    differing = same["metrics"].items() ^ results(smoke_run)["metrics"].items()
    assert {name for name, _ in differing} == {"plan/seconds_per_plan"}
    other = cli("evaluate", moved, "planner.name=gd", "--seed", 7, "eval.episodes=3", "--json")
    metrics = json.loads(other.out)["metrics"]
    assert (metrics["plan/episodes"], metrics["plan/max_replans"]) == (3, 1)
    assert metrics["plan/start_distance"] != same["metrics"]["plan/start_distance"]
    assert results(moved) == results(smoke_run)
    assert "4 episodes and their timings are taken from" in cli("evaluate", moved).err
    shutil.rmtree(moved / "weights/sae")
    assert cli("evaluate", moved).status == 2


@pytest.mark.slow
def test_the_terminal_baseline_is_the_same_planner_under_that_cost(cli, smoke_run, tmp_path):
    moved = shutil.copytree(smoke_run, tmp_path / "moved")
    alone = json.loads(cli("evaluate", moved, "planner.cost=terminal", "--json").out)["metrics"]
    both = results(smoke_run)["metrics"]
    assert alone["plan/final_distance"] == both["plan/terminal_final_distance"]
    assert alone["plan/final_distance"] != both["plan/final_distance"]
    assert "plan/terminal_final_distance" not in alone


@pytest.mark.slow
def test_an_extended_run_equals_the_unbroken_one(cli, smoke_run, tmp_path, monkeypatch):
    """It also shows that one seed gives one result, and that no tracking server is needed."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://outage")
    for stage in ("episodes", "features", "views"):
        shutil.copytree(smoke_run.parent / "swm_cache" / stage, tmp_path / "swm_cache" / stage)
    run = tmp_path / "run"
    command = ("train", "--preset", "smoke", "--out", run)
    first = cli(*command, "dynamics.steps=10", "--until", "dynamics")
    assert (first.status, first.err.count("taken from the cache")) == (0, 3)
    assert "warning: MLflow cannot be written to" in first.err
    assert not (run / "results.json").exists()

    assert "dynamics: resuming from update 10" in cli(*command).err
    for name in ("sae", "route", "dynamics"):
        assert RunFolder(run).weights_digest(name) == RunFolder(smoke_run).weights_digest(name)
    ours, theirs = (results(r)["metrics"] | {"plan/seconds_per_plan": 0} for r in (run, smoke_run))
    assert ours == theirs
    assert RunFolder.open(run / "earlier/1").config().dynamics.steps == 10


def test_another_planner_trains_nothing(cli, smoke_run, tmp_path):
    cache = f"runtime.cache={smoke_run.parent / 'swm_cache'}"
    words = ("--preset", "smoke", "--out", tmp_path / "run", cache, "planner.name=cem")
    ending = cli("train", *words, "--until", "dynamics")
    assert (ending.status, ending.err.count("taken from the cache")) == (0, 5)
    assert "Ray:" not in ending.err


@pytest.mark.slow
def test_a_users_card_trains_dense_with_proprioception(cli, cluster, tmp_path):
    card = tmp_path / "slider.yaml"
    card.write_text(
        "env: {entry_point: 'toy_envs:Slider', kwargs: {ends_after: [12, 25]}}\n"
        "swm: {dynamics: {regime: dense, frameskip: 2}, planner: {proprio_weight: 1}}\n"
        "presets: {smoke: {swm: {data.frame_stride: 1, dynamics.proprio: true}}}"
    )
    run = tmp_path / "run"
    settings = ("dynamics.rollout_steps=2", "runtime.train_workers=2", "planner.mpc.execute=1")
    ending = cli("train", "--env", card, "--preset", "smoke", "--out", run, *settings)
    assert ending.status == 0, ending.err  # the environment asserts that every action is legal
    assert "pixels and proprioception" in ending.out
    assert not any(name.startswith("sae/") for name in results(run)["metrics"])
    bounds = load_file(run / "weights/dynamics/tensors.safetensors")["action_bounds"]
    assert bounds.ravel().tolist() == pytest.approx([-0.02, 0.1])
