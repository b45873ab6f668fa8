"""Whole runs of `train dreamer`."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from swm_ray import analyses
from swm_ray.cli.main import main
from swm_ray.cluster.resources import Node, Resources, WorkerSpec
from swm_ray.dreamer.settings import DreamerRuntimeConfig
from swm_ray.dreamer.workers import dreamer_workers
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import open_client, tracking_uri

COMMAND = ("train", "dreamer", "--preset", "smoke", "env.kwargs.grid=4", "eval.episodes=12")
FRESH_PROCESS = """
import json, sys
import swm_ray
agent, env, totals = swm_ray.load(sys.argv[1]), swm_ray.make_env(sys.argv[1]), []
for episode in json.load(open(sys.argv[1] + "/results.json"))["episodes"]:
    (obs, _), done = env.reset(seed=episode["seed"]), False
    agent.reset(episode["seed"])
    while not done:
        obs, reward, done, _, _ = env.step(agent.act(obs))
    totals.append(reward)
print(json.dumps([totals, "ray" in sys.modules]))
"""


@pytest.fixture(scope="module")
def run(cluster, tmp_path_factory):
    path = tmp_path_factory.mktemp("dreamer") / "run"
    settings = ["atc.offset=2", "runtime.checkpoint_seconds=1e-6", "train.steps=290"]
    assert main([*COMMAND, "--out", str(path), *settings]) == 0
    return path


def results(run):
    return json.loads((run / "results.json").read_text())


def test_results_report_and_mlflow_hold_the_run(run):
    metrics = results(run)["metrics"]
    counts = [metrics[f"train/{name}"] for name in ("agent_steps", "env_frames", "updates")]
    assert (counts, metrics["eval/episodes"]) == ([290, 290, 20], 12)
    assert results(run)["devices"] == {"train": "cpu", "evaluate": "cpu"}
    page = (run / "report.html").read_text()
    for shown in ("True, reconstructed and imagined frames", 'alt="Return"', "data:image/webp"):
        assert shown in page
    assert Image.open(run / "imagination.png").height > 3 * 128
    client = open_client(tracking_uri(run.parent))
    (logged,) = client.search_runs([client.get_experiment_by_name("swm_ray").experiment_id])
    assert logged.data.metrics.items() >= metrics.items()
    curve = client.get_metric_history(logged.info.run_id, "held_out/world_model_loss")
    assert sorted(point.step for point in curve) == [0, 150, 290]
    updates = client.get_metric_history(logged.info.run_id, "train/updates")
    assert [point.value for point in sorted(updates, key=lambda p: p.step)] == [0, 0, 2, 9, 15, 20]


def test_a_moved_run_acts_without_ray_as_it_did_in_its_evaluation(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved", ignore=shutil.ignore_patterns("resume"))
    printed = subprocess.check_output([sys.executable, "-c", FRESH_PROCESS, moved], cwd=tmp_path)
    recorded = [episode["return"] for episode in results(run)["episodes"]]
    assert set(recorded) == {-1, 1}
    assert json.loads(printed) == [recorded, False]


@pytest.mark.slow
def test_a_larger_budget_goes_on_from_the_last_whole_checkpoint(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    command = (*COMMAND, "--out", copy, "atc.offset=2", "--until", "train")
    assert "model.units is 16 there" in cli(*command, "model.units=8").err
    assert "train.steps is 290 there" in cli(*command, "train.steps=200").err
    assert "method is not swm" in cli("train", "swm", "--out", copy).err

    (copy / "resume").rename(tmp_path / "aside")
    assert "cannot be extended" in cli(*command, "train.steps=352").err
    (tmp_path / "aside").rename(copy / "resume")

    max(copy.glob("resume/*/checkpoints/*")).joinpath("algorithm_state.pkl").write_bytes(b"cut")
    ending = cli(*command, "train.steps=352", "runtime.env_runners=1")
    assert "resuming from agent step 250" in ending.err
    extended = RunFolder(copy)
    assert extended.metrics()["train/updates"] == 28
    assert [step for step, _ in extended.curves()["train/updates"]] == [*range(50, 351, 50), 352]
    assert results(copy / "earlier/1") == results(run)


@pytest.mark.slow
def test_a_killed_trainer_is_restarted_from_its_checkpoint(cli, cluster, tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text(f"env: {{entry_point: 'toy_envs:DiesLate', kwargs: {{flag: {tmp_path}/flag}}}}")
    (tmp_path / "flag.armed").touch()  # the very file that it names would count as its input
    settings = ("runtime.checkpoint_seconds=1e-6", "--json")
    ending = cli(
        "train", "dreamer", "--preset", "smoke", "--env", card, "--out", tmp_path / "run", *settings
    )
    assert "A worker was lost" in ending.err
    assert "resuming from agent step 200" in ending.err
    metrics = json.loads(ending.out)["metrics"]
    assert (metrics["train/agent_steps"], metrics["eval/return_mean"]) == (300, 10)


def test_runners_share_cpus_where_there_are_too_few():
    def shape(cpus, **runtime):
        return dreamer_workers(Resources([Node(cpus, 0)], DreamerRuntimeConfig(**runtime)))

    assert shape(64) == (WorkerSpec(1, 8, False), 1)
    assert shape(2, env_runners=3) == (WorkerSpec(1, 1, False), 0.33)
    assert shape(2, env_runners=2, learners=2) == (WorkerSpec(2, 1, False), 0)


@pytest.mark.slow
def test_analysing_a_run_probes_its_ball(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    ending = cli("analyse", copy)
    assert (ending.status, "Probe: error in pixels" in ending.out) == (0, True), ending.err
    stored = read_analysis(copy)["ball"]["probe"]["latent"]["error"]
    assert analyses.ball(copy).numbers["probe"]["latent"]["error"] == pytest.approx(
        stored, rel=0.01
    )
    assert 'alt="Probed x of the ball"' in (copy / "report.html").read_text()
    assert "--baseline is for Sparse" in cli("analyse", copy, "--baseline", run).err
    assert "dreamer has no analysis 'atlas'" in cli("analyse", copy, "--only", "atlas").err
