import pytest
import torch

from swm_ray.cluster.session import Session
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.training.loop import TrainingLoop
from swm_ray.training.objective import Workers


def test_a_stop_between_two_points_changes_no_curve(cli, frozen, monkeypatch, tmp_path):
    curves = []

    def train(session, task, lineage, *_):
        runtime = session.runtime.model_copy(update={"checkpoint_seconds": 1e-9})
        alone, batch = (torch.device("cpu"), Workers(), lambda points: None), task.batch
        broken, unbroken = (
            TrainingLoop(task, CheckpointDir(tmp_path / name), runtime) for name in "ab"
        )
        task.batch = lambda step, workers: batch(step, workers) if step < 3 else 1 / 0
        with pytest.raises(ZeroDivisionError):
            broken.run(*alone)
        assert broken.folder.checkpoint_steps() == [2, 3]
        task.batch = batch
        for loop in (broken, unbroken):
            loop.run(*alone)
            curves.append(read_bundle(loop.folder.export(7))["curves"])
        raise KeyboardInterrupt

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")
    monkeypatch.setattr(Session, "train", train)
    words = ("--config", frozen / "swm/config.yaml", "--data", frozen / "dataset")
    assert cli("train", *words, "--out", frozen / "swm", "sae.steps=7").status == 130
    assert [step for step, _ in curves[0]["train_loss"]] == [2, 4, 6, 7]
    assert curves[0] == curves[1]
