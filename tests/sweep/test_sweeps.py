"""Whole sweeps on a real Ray Tune."""

import json
import re
import time
from collections import Counter

import pytest
from clusters import nodes
from toy_mlflow import mlflow_server

from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import SweepFolder
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import find_weights
from swm_ray.tracking.tracker import open_client, tracking_uri

TUNE = ("--", "python", "-m", "swm_ray", "tune")


def family(folder):
    """The one parent run in MLflow, and its children."""
    client = open_client(tracking_uri(folder))
    runs = client.search_runs([client.get_experiment_by_name("swm_ray").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = [run for run in runs if run is not parent]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    return parent, sorted(children, key=lambda run: run.info.run_name)


def logs(sweep):
    return "".join(path.read_text() for path in (sweep / "logs").iterdir())


def test_a_failing_trial_is_shown_and_alone_runs_again_as_the_same_mlflow_run(
    cli, smoke_run, tmp_path
):
    (flag := tmp_path / "broken").touch()
    (spec := tmp_path / "rules.yaml").write_text(
        "grid: {eval.success_rule: ['toy_envs:breaks_in_workers', 'toy_envs:within_a_tenth']}"
    )
    sweep, cache = tmp_path / "my sweep", smoke_run.parent / "swm_cache"
    command = ["tune", spec, "--preset", "smoke", "--out", sweep, f"runtime.cache={cache}"]
    command += [f"env.path={tmp_path}", "runtime.retries=1", "eval.episodes=1"]
    first = cli(*command)
    assert first.status == 1, first.err
    assert re.search(
        "Failed +wall-eval.*breaks_in.*: ZeroDivisionError: the judge broke", first.out
    )
    assert [run.info.status for run in family(tmp_path)[1]] == ["FAILED", "FINISHED"]
    assert "updates" not in logs(sweep)  # all the models came from the cache of a plain run

    flag.unlink()
    second = cli(*command, "--json")
    assert second.status == 0, second.err
    assert len(json.loads(second.out)["methods"]) == 2
    assert [len(trial.nodes) for trial in SweepFolder.open(sweep).trials] == [3, 1]
    parent, children = family(tmp_path)
    assert (parent.info.status, parent.data.metrics["sweep/finished"]) == ("FINISHED", 2)
    assert [run.info.status for run in children] == ["FINISHED"] * 2
    for run in children:
        stored = RunFolder(sweep / run.info.run_name)
        assert run.data.params["eval.success_rule"] == stored.config().eval.success_rule
        assert run.data.metrics.items() >= stored.metrics().items()
    assert (sweep / "comparison/comparison.html").exists()


@pytest.mark.slow
def test_the_k_sweep_collects_and_encodes_once_as_a_job(tmp_path):
    weights = f"backbone.weights={find_weights(BackboneConfig())}"
    with nodes({"num_cpus": 2}) as cluster:
        words = ["sae_top_k", "--preset", "smoke", "--out", tmp_path / "k", weights]
        status, log = cluster.submit(*TUNE, *words)
    assert status == 0, log
    made = Counter(path.parent.name for path in (tmp_path / "swm_cache").glob("*/*"))
    assert made == {
        "episodes": 1,
        "features": 1,
        "views": 1,
        "sae": 4,
        "codes": 4,
        "route": 4,
        "dynamics": 4,
        "samples": 1,
    }
    assert "Goal, sparse" in (tmp_path / "k/comparison/probes.tex").read_text()
    assert [run.info.status for run in family(tmp_path)[1]] == ["FINISHED"] * 4


@pytest.mark.slow
def test_the_planner_sweep_trains_once(cli, cluster, tmp_path):
    ending = cli("tune", "planners", "--preset", "smoke", "--out", tmp_path / "planners")
    assert ending.status == 0, ending.err
    started = re.findall(r"(?m)^(\w+) +0/20 updates", logs(tmp_path / "planners"))
    assert sorted(started) == ["dynamics", "sae"]
    assert ending.err.count("finished") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["sae_data", "regimes", "atc_ablation", "pixel_noise", "distracting", "atari100k"]
)
def test_a_shipped_spec_runs_a_trial(cli, cluster, tmp_path, name):
    ending = cli("tune", name, "--preset", "smoke", "--trials", 1, "--out", tmp_path / name)
    assert ending.status == 0, ending.err
    statuses = [trial.status for trial in SweepFolder.open(tmp_path / name).trials]
    assert statuses == ["finished"] + ["pending"] * (len(statuses) - 1)


@pytest.mark.slow
def test_every_trial_ends_once_though_a_node_is_removed(tmp_path):
    sweep, words = tmp_path / "offsets", ["atc_offset", "--preset", "smoke", "train.steps=1500"]
    words += ["runtime.checkpoint_seconds=1", "--out", sweep]
    with (
        nodes({"num_cpus": 1}, {"num_cpus": 1}) as cluster,
        cluster.start_job(*TUNE, *words) as job,
    ):
        while len({p.parts[-5] for p in sweep.glob("*/resume/*/checkpoints/[0-9]*")}) < 2:
            assert job.poll() is None, job.stdout.read()
            time.sleep(0.2)
        (lost,), (kept,), _ = (trial.nodes for trial in SweepFolder.open(sweep).trials)
        cluster.remove(lost)
        log = job.communicate(timeout=1200)[0]
    assert job.returncode == 0, log
    trials = SweepFolder.open(sweep).trials
    assert [trial.nodes for trial in trials] == [[lost, kept], [kept], [kept]]
    assert lost != kept
    assert "resuming from agent step" in logs(sweep)
    children = family(tmp_path)[1]
    assert [run.info.run_name for run in children] == sorted(trial.name for trial in trials)
    assert [run.data.metrics["train/agent_steps"] for run in children] == [1500] * 3
    assert {run.info.status for run in children} == {"FINISHED"}


@pytest.mark.slow
def test_two_trials_share_one_gpu(tmp_path):
    """The node only claims to have a GPU, so this covers the scheduling alone."""
    words = ["atc_ablation", "--preset", "smoke", "--gpus", 0.5, "runtime.retries=0"]
    with nodes({"num_cpus": 3, "num_gpus": 1}) as cluster:
        status, log = cluster.submit(*TUNE, *words, "--out", tmp_path / "halves")
    assert (status, "torch cannot use it" in log) == (1, True), log
    assert re.findall(r"\] (\w+)", log)[:3] == ["started", "started", "failed"]


@pytest.fixture
def tracking_server(tmp_path_factory, monkeypatch):
    with mlflow_server(home := tmp_path_factory.mktemp("server")) as (address, _):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        yield home


@pytest.mark.slow
def test_optuna_and_asha_log_to_a_remote_server(cli, cluster, tracking_server, tmp_path):
    (spec := tmp_path / "rates.yaml").write_text("""
method: dreamer
preset: smoke
settings: {train.steps: 1000, train.evaluate_every: 250}
search: {algorithm: optuna, samples: 3, space: {model.learning_rate: [3e-3, 1e-7, 1e-8]}}
asha: {metric: held_out/world_model_loss, mode: min}
metric: held_out/world_model_loss
mode: min
concurrency: 1
""")
    command = ["tune", spec, "--out", tmp_path / "rates", "--json"]
    assert cli(*command, "model.learning_rate=3e-3").status == 0
    ending = cli(*command)
    assert ending.status == 0, ending.err
    trials = SweepFolder.open(tmp_path / "rates").trials
    assert [trial.status for trial in trials] == ["finished", "pruned", "pruned"]
    assert not (tmp_path / "rates" / trials[1].name / "results.json").exists()
    statuses = Counter(run.info.status for run in family(tmp_path)[1])
    assert statuses == {"FINISHED": 1, "KILLED": 2}
    assert not (tmp_path / "mlflow.db").exists()
    assert list(tracking_server.rglob("comparison.html"))
