"""Numbers that are not finite stop a run by name, and never reach a checkpoint."""

import math

import pytest
import torch

from swm_ray.cluster.session import Session
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.errors import RunError
from swm_ray.storage.files import read_json, write_json
from swm_ray.training.loop import TrainingLoop
from swm_ray.training.objective import Workers


def spoil_gradients(model):
    next(w for w in model.parameters() if w.requires_grad).register_hook(lambda g: g * math.nan)


@pytest.mark.parametrize("spoiled", [1, 2])
def test_dreamer_stops_at_a_nan_and_keeps_its_last_good_checkpoint(
    frozen, start_trainer, monkeypatch, spoiled
):
    """The second update is the last before a checkpoint, and every loss is then still finite."""
    run, step, updates = frozen / "dreamer", Optimisers.step, []

    def spoiling(optimisers, *arguments):
        updates.append(None)
        if len(updates) == spoiled:
            spoil_gradients(optimisers.model.behaviour.actor)
        step(optimisers, *arguments)

    monkeypatch.setattr(Optimisers, "step", spoiling)
    longer = [("train.steps", 1114 if spoiled == 2 else 1150)]
    config = resolve(file=run / "config.yaml", settings=longer)
    trainer, _ = start_trainer(run, config)
    with pytest.raises(RunError, match=r"no longer finite by agent step 11\d\d. Lower model"):
        trainer.advance()
    assert trainer.lineage.checkpoint_steps() == [1100]
    assert len(updates) >= spoiled


def test_swm_saves_no_weights_that_an_update_with_a_finite_loss_spoiled(
    cli, frozen, monkeypatch, tmp_path
):
    def train(session, task, lineage, *_):
        constrain = task.constrain_gradients
        task.constrain_gradients = lambda model: (
            constrain(model),
            next(model.parameters()).grad.mul_(math.nan),
        )
        runtime = session.runtime.model_copy(update={"checkpoint_seconds": 1e-9})
        TrainingLoop(task, lineage, runtime).run(torch.device("cpu"), Workers(), lambda _: None)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")
    monkeypatch.setattr(Session, "train", train)
    words = ("--config", frozen / "swm/config.yaml", "--data", frozen / "dataset")
    ending = cli("train", *words, "--out", frozen / "swm", "sae.steps=9")
    assert ending.status == 1
    assert "error: the sae loss was no longer finite by update 7" in ending.err
    assert [int(path.name) for path in frozen.glob("swm_cache/sae/*/checkpoints/*")] == [6]


def test_a_metric_that_is_not_finite_is_named_and_replaces_nothing(tmp_path):
    write_json(path := tmp_path / "state.json", {"metrics": {}})
    with pytest.raises(RunError, match="'plan/final_distance' is not finite"):
        write_json(path, {"metrics": {"plan/episodes": 2, "plan/final_distance": math.inf}})
    assert read_json(path) == {"metrics": {}}
