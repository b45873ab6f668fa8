"""Every analysis of SWM at the paper's sizes, on briefly trained models."""

import json

import pytest
from on_gpu import CPU, GPU, MARKS, configured

from swm_ray import analyses
from swm_ray.bench.in_process import InProcessRun
from swm_ray.storage.analysis_record import analysis_metrics
from swm_ray.storage.bundle import copy_bundle
from swm_ray.swm.interpret.analyst import SwmAnalyst
from swm_ray.swm.interpret.decoder_task import DecoderTask
from swm_ray.swm.interpret.page.atlas import atlas_of

pytestmark = MARKS

BRIEF = {
    "data": {"episodes": 32, "holdout": 0.25, "shard_episodes": 4},
    "sae": {"steps": 50, "patches": 20_000},
    "route": {"transitions": 200, "landmarks": 32, "components": 16},
    "dynamics.steps": 20,
    "decoder": {"steps": 200, "log_every": 20},
    "planner": {"max_replans": 1, "cem.samples": 32, "mpc.cem_iterations": 2},
    "analysis": {"tasks": 1, "ssim.lpips_weights": None},
    "runtime.compile": False,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("analysed"), configured("wall", "paper", BRIEF)
    stages = InProcessRun(config, folder, GPU)
    stages.through("dynamics")
    run = stages.run
    study = analyses.study(run.path)
    task = DecoderTask(config.decoder, 0, study.training.store, study.held_out.store)
    copy_bundle(stages.train(task), run.weights("decoder"))
    return run


@pytest.fixture(scope="module")
def study(run):
    return analyses.study(run.path)


def test_the_decoder_learns(run):
    losses = [loss for _, loss in run.curves()["decoder/train_loss"]]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("part", SwmAnalyst.parts)
def test_an_analysis_gives_finite_numbers(study, part):
    assert study.device == GPU
    finding = getattr(analyses, part)(study)
    print(json.dumps(finding.numbers, allow_nan=False))
    assert len(analysis_metrics({"made": [part], part: finding.numbers})) > 5
    if part == "atlas":
        data, sprite = atlas_of(finding)
        assert len(json.dumps(data)) + 4 / 3 * len(sprite) < 5e6


def test_a_cpu_measures_the_same_overlap(run):
    few = {"held_out_clips": 1, "training_clips": 1}
    studies = (
        analyses.study(run.path, analysis=few, runtime={"device": d.type}) for d in (CPU, GPU)
    )
    exact, found = (analyses.overlap(study).numbers["sparse"]["share"] for study in studies)
    assert found == pytest.approx(exact, abs=0.03)
