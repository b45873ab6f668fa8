import tarfile

import pytest
import torch
from freeze import FOLDER

from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.deadline import Watch
from swm_ray.fingerprints import run_keys
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.resources import DreamerShape, Shape


@pytest.fixture(params=sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name[:-7])
def frozen(request, tmp_path):
    """A fresh copy of each release's samples."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "frozen", filter="data")
    return tmp_path / "frozen"


@pytest.fixture
def start_trainer(cluster, tmp_path, monkeypatch):
    """Starts Dreamer's trainer in this process, as its actor would. Also returns its warnings."""
    from swm_ray.runtime.rllib.trainer import Trainer

    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    shape, trainers = DreamerShape(Shape(1, torch.get_num_threads(), gpu=False), 0), []

    def start(run, config):
        while trainers:
            trainers.pop().stop()
        lineage = Lineage(run / "resume" / run_keys(RunFolder(run), config, {}).lineage("train"))
        trainers.append(trainer := Trainer())
        return trainer, trainer.start(config, shape, run, lineage, Watch(None, tmp_path), {})[-1]

    yield start
    for trainer in trainers:
        trainer.stop()
