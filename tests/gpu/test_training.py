"""SWM's learner on a GPU, on real episodes and DINOv2's tokens."""

from dataclasses import replace

import pytest
import torch
from on_gpu import CPU, GPU, MARKS, configured, error, joined, no_host_sync

from swm_ray.bench.in_process import InProcessRun
from swm_ray.training.learner import Learner
from swm_ray.training.objective import Workers

pytestmark = MARKS

FEW = {"data.episodes": 10, "sae.patches": None, "sae.view_frames": 32, "sae.steps": 20}


@pytest.fixture(scope="module", params=["cpu", "paper"])
def stages(request, tmp_path_factory):
    config = configured("wall", request.param, FEW | {"runtime.compile": False})
    return InProcessRun(config, tmp_path_factory.mktemp("stages"), GPU)


@pytest.fixture(params=["sae", "dense", "full", "topk"])
def task(request, stages):
    if request.param == "sae":
        return stages.through("encode").sae_task()
    return stages.with_dynamics(regime=request.param, warmup=0).through("sae").dynamics_task()


def losses(learner, steps):
    found = []
    for step in steps:
        batch = learner.task.batch(step, Workers())
        if step == steps[0]:  # it may compile
            found.append(learner.update(batch)["loss"])
            continue
        with no_host_sync():
            found.append(learner.update(batch)["loss"])
    return joined(found)


def test_compiled_updates_follow_eager_ones_and_neither_waits(task):
    task = replace(task, config=task.config.model_copy(update={"dropout": 0.0}))
    eager, compiled = (losses(Learner(task, Workers(), GPU, c), range(6)) for c in (False, True))
    assert error("losses", compiled, eager) < 0.02


def test_a_checkpoint_goes_on_where_it_was_and_loads_on_a_cpu(task, tmp_path):
    first, second, third = (Learner(task, Workers(), device) for device in (GPU, GPU, CPU))
    losses(first, range(3))
    first.save(tmp_path / "checkpoint")
    saved = joined(first.model.parameters())
    for learner in (second, third):
        learner.restore(tmp_path / "checkpoint")
        assert torch.equal(joined(learner.model.parameters()), saved)
    assert error("losses", losses(second, range(3, 6)), losses(first, range(3, 6))) < 1e-3
    moves = (joined(learner.average.parameters()) - saved for learner in (second, first))
    assert error("moves", *moves) < 0.05
