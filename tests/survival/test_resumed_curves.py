import pytest
import torch

from swm_ray.data.bundle import read_bundle
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.session import Session
from swm_ray.runtime.training.loop import TrainingLoop


def test_a_stop_between_two_points_changes_no_curve(cli, frozen, monkeypatch, tmp_path):
    curves = []

    def train(session, task, lineage, on_point):
        runtime = session.runtime.model_copy(update={"checkpoint_seconds": 1e-9})
        shape, batch = Shape(1, torch.get_num_threads(), gpu=False), task.batch
        broken, unbroken = (
            TrainingLoop(task, Lineage(tmp_path / name), runtime, shape, tmp_path) for name in "ab"
        )
        task.batch = lambda step, workers: batch(step, workers) if step < 3 else 1 / 0
        with pytest.raises(ZeroDivisionError):
            broken.run()
        assert broken.lineage.checkpoint_steps() == [2, 3]
        task.batch = batch
        for loop in (broken, unbroken):
            loop.run()
            curves.append(read_bundle(loop.lineage.export(7))["curves"])
        raise KeyboardInterrupt

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")
    monkeypatch.setattr(Session, "train", train)
    words = ("--config", frozen / "swm/config.yaml", "--data", frozen / "dataset")
    assert cli("train", *words, "--out", frozen / "swm", "sae.steps=7").status == 130
    assert [step for step, _ in curves[0]["train_loss"]] == [2, 4, 6, 7]
    assert curves[0] == curves[1]
