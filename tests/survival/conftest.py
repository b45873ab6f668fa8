import tarfile

import pytest
import torch
from freeze import FOLDER, RELEASES

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.dreamer.workers import DreamerWorkers
from swm_ray.engine.inputs import run_keys
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.storage.checkpoints import PROGRESS, CheckpointDir
from swm_ray.storage.run_folder import RunFolder


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def frozen(release, tmp_path):
    """A fresh copy of each release's samples."""
    with tarfile.open(FOLDER / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path / "frozen", filter="data")
    return tmp_path / "frozen"


@pytest.fixture
def start_trainer(cluster, tmp_path, monkeypatch):
    """Starts Dreamer's trainer in this process, as its actor would. Also returns its warnings."""
    from swm_ray.dreamer.rllib.trainer import AlgorithmDriver

    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    shape, trainers = DreamerWorkers(WorkerSpec(1, torch.get_num_threads(), gpu=False), 0), []

    def start(run, config):
        while trainers:
            trainers.pop().stop()
        lineage = CheckpointDir(
            run / "resume" / run_keys(RunFolder(run), config, {}).lineage("train"), PROGRESS
        )
        trainers.append(trainer := AlgorithmDriver())
        return trainer, trainer.start(config, shape, run, lineage, EnvTimeout(None, tmp_path), {})[
            -1
        ]

    yield start
    for trainer in trainers:
        trainer.stop()
