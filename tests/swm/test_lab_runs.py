"""From two sets of recordings with two cameras, through fine-tuning, to an export."""

import json
import runpy
import shutil
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from toy_cameras import CARD, EXAMPLES, BallInBox, recordings

import swm_ray
from swm_ray.cli.main import main
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.tensors import load_tensors

SMALL = """--preset smoke dynamics.model=compact planner.proposal=learned planner.cost=nearest
backbone.layer=1 planner.horizon=2 planner.mpc.execute=1 eval.episodes=8""".split()  # noqa: SIM905


def quietly(*words):
    with redirect_stdout(out := StringIO()):
        return SimpleNamespace(status=main([*map(str, words)]), out=out.getvalue(), err="")


@pytest.fixture(scope="module")
def mixed(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    red = recordings(quietly, root / "red/source")
    blue = recordings(quietly, root / "blue/source", 4, "top,front", ball=(0, 0, 200))
    words = "--data", red, "--data", blue, "data.weights=[1,1]", "data.frame_stride=5"
    ending = quietly("train", *words, *SMALL, "--out", root / "mixed")
    assert ending.status == 0
    return SimpleNamespace(run=root / "mixed", summary=ending.out)


def test_each_set_has_its_metrics_and_the_report_judges_the_model(mixed):
    results = json.loads((mixed.run / "results.json").read_text())
    metrics, (first, second) = results["metrics"], results["dataset"]["sets"]
    for name in (
        "dynamics/rollout_error_on_{}",
        "plan/{}/prediction_error",
        "plan/{}/action_error",
    ):
        assert metrics[name.format(first)] != metrics[name.format(second)]
    errors, unchanged = (
        np.array(results["curves"][f"horizon/{n}"]) for n in ("errors", "unchanged")
    )
    assert errors[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert metrics["plan/prediction_error"] == pytest.approx(
        errors[:, 1].sum() / unchanged[:, 1].sum()
    )
    assert "where chance is 50%" in mixed.summary
    assert "Prediction error by horizon" in (mixed.run / "report.html").read_text()


def test_inspect_reads_the_episodes_of_a_run(mixed, cli, tmp_path):
    ending = cli("dataset", "inspect", mixed.run, "--out", tmp_path)
    assert "84 of 64x96 (front) and 72x72 (top)" in ending.out
    assert (tmp_path / "contact_sheet.png").exists()
    moved = shutil.copytree(mixed.run, tmp_path / "moved")
    assert "no longer in" in cli("dataset", "inspect", moved).err


def test_fine_tuning_starts_from_the_weights_and_outlives_their_run(mixed, cli, tmp_path):
    start, tuned = shutil.copytree(mixed.run, tmp_path / "start"), tmp_path / "tuned"
    still = "dynamics.learning_rate=1e-9", "init.frozen=sae,compress", "eval.episodes=2"
    still += ("env.wrappers=toy_cameras:WithNumbers",)  # which the model does not read
    ending = cli("train", "--env", CARD, "--init", start, *still, "--out", tuned)
    assert ending.status == 0, ending.err
    old, new = RunFolder(start), RunFolder(tuned)
    same = [
        name
        for name in ("sae", "compress", "proposal")
        if old.weights_digest(name) == new.weights_digest(name)
    ]
    assert same == ["sae", "compress"]
    before, after = (load_tensors(run.weights("dynamics"))[0] for run in (old, new))
    assert (
        after.pop("action_bounds").tolist()
        == [[-1] * 3, [1] * 3]
        != before.pop("action_bounds").tolist()
    )
    torch.testing.assert_close(
        *({k: v for k, v in one.items() if "proprio" not in k} for one in (after, before))
    )
    origin = json.loads(new.results_path.read_text())["init"]
    assert (origin["run"], origin["id"], origin["frozen"]) == (
        str(start),
        old.id,
        ["compress", "sae"],
    )
    slow, usual = (
        json.loads(cli("evaluate", tuned, *words, "--json").out)["metrics"]
        for words in (["env.kwargs.speed=0"], [])
    )
    assert slow["plan/final_distance"] == pytest.approx(slow["plan/start_distance"])
    assert usual["plan/final_distance"] != pytest.approx(usual["plan/start_distance"])
    shutil.rmtree(start)
    assert "already done" in cli("train", "--config", new.config_path, "--out", tuned).err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--env", CARD, "env.camera=top"], "trained with front,top, and this run has one camera"),
        (["--env", CARD, "env.camera=top,front"], "and this run has top,front"),
        (["data.holdout=0.5"], "trained on episodes that this run would hold out"),
        (["sae.top_k=8"], "has sae.top_k=128, and its weights do not fit 8"),
        (["init.frozen=[compress]"], "so freeze that too"),
        (["dreamer"], "that run's method is swm"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(mixed, cli, words, cause):
    ending = cli("train", *words, "--init", mixed.run, "--dry-run")
    assert (ending.status, cause in ending.err) == (2, True), ending.err


def test_the_export_acts_as_the_loaded_model_does(mixed, cli, tmp_path):
    ending = cli("export", mixed.run, "planner.mpc.inner=follow", "--out", tmp_path / "graphs")
    assert ending.status == 0, ending.err
    assert str(EXAMPLES.parent).encode() not in (tmp_path / "graphs/encode.onnx").read_bytes()
    exported = runpy.run_path(str(EXAMPLES / "exported.py"))["ExportedPolicy"](tmp_path / "graphs")
    model = swm_ray.load(mixed.run, planner={"mpc": {"inner": "follow"}})
    env, loaded = BallInBox(), model.policy()
    goal, seen = (env.reset(seed=seed)[0] for seed in (1, 2))
    larger = {name: view.repeat(2, axis=0).repeat(3, axis=1) for name, view in seen.items()}
    np.testing.assert_allclose(exported.encode(larger), model.latent(seen), atol=1e-3)
    for policy in (exported, loaded):
        policy.reset({"top": goal["top"]})
    assert exported.feed["shown"].tolist() == [0, 1]
    for policy in (exported, loaded):
        policy.reset(goal)
    for _ in range(15):
        np.testing.assert_allclose(exported.act(seen), action := loaded.act(seen), atol=1e-3)
        seen = env.step(action)[0]
    assert "holds files" in cli("export", mixed.run, "--out", mixed.run).err
    assert (
        "planner.mpc.inner=cem"
        in cli("export", mixed.run, "planner.mpc.inner=gd", "--out", tmp_path / "gd").err
    )


@pytest.mark.slow
def test_the_analyses_take_several_cameras_and_sets(mixed, cli, tmp_path):
    ending = cli("analyse", shutil.copytree(mixed.run, tmp_path / "run"))
    assert ending.status == 0, ending.err
    assert swm_ray.load(tmp_path / "run").decoder.views == 2
