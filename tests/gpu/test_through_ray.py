"""Actors, Ray Train, RLlib's learner and Tune on a GPU. Workers say where their weights are."""

import json
from importlib.util import find_spec

import pytest
import torch
from on_gpu import MARKS

import swm_ray

pytestmark = [
    *MARKS,
    pytest.mark.skipif(not find_spec("ray"), reason="needs Ray"),
    pytest.mark.usefixtures("cluster"),
]


def on_the_gpu(run):
    devices = json.loads((run / "results.json").read_text())["devices"]
    return {stage for stage, name in devices.items() if name == torch.cuda.get_device_name()}


@pytest.mark.parametrize("model", ["vit", "compact"])
def test_actors_and_train_workers(cli, tmp_path, model):
    ending = cli("train", "--preset", "smoke", f"dynamics.model={model}", "--out", tmp_path / "run")
    assert ending.status == 0, ending.err
    assert on_the_gpu(tmp_path / "run") >= {"encode", "sae", "dynamics", "plan"}
    assert all(weight.is_cuda for weight in swm_ray.load(tmp_path / "run").dynamics.parameters())


@pytest.mark.parametrize("more", ["robust.enabled=true", "data.rounds=2"])
def test_the_compact_models_options(cli, tmp_path, more):
    words = ("--preset", "smoke", "--env", "pusht", "dynamics.model=compact", more)
    ending = cli("train", *words, "planner.proposal=learned", "--out", tmp_path / "run")
    assert ending.status == 0, ending.err
    assert on_the_gpu(tmp_path / "run") >= {"compress", "proposal", "dynamics", "plan"}


def test_rllibs_learner(cli, tmp_path):
    ending = cli("train", "dreamer", "--preset", "smoke", "--out", tmp_path / "run")
    assert ending.status == 0, ending.err
    assert on_the_gpu(tmp_path / "run") == {"train", "evaluate"}


def test_two_trials_share_one_gpu(cli, tmp_path):
    (spec := tmp_path / "spec.yaml").write_text("preset: smoke\ngrid: {dynamics.depth: [1, 2]}")
    ending = cli("tune", spec, "--gpus", 0.5, "--cpus", 1, "--out", tmp_path / "sweep")
    assert (ending.status, "2 at a time" in ending.err) == (0, True), ending.err
    runs = [file.parent for file in tmp_path.glob("sweep/*/results.json")]
    assert ["dynamics" in on_the_gpu(run) for run in runs] == [True, True]


def test_float32_tokens_are_nearer_to_a_cpus_than_mixed_ones(cli, tmp_path):
    frames, errors = torch.randint(256, (4, 64, 64, 3), dtype=torch.uint8).numpy(), {}
    for precision in ("mixed", "float32"):
        run, words = tmp_path / precision, ("--preset", "smoke", "--until", "sae")
        assert cli("train", *words, f"precision={precision}", "--out", run).status == 0
        exact = swm_ray.load(run, runtime={"device": "cpu"}).features(frames)
        errors[precision] = (swm_ray.load(run).features(frames).cpu() - exact).norm()
    assert errors["float32"] < errors["mixed"] / 2
