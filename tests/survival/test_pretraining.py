"""Dreamer's updates on recorded steps, which come before any agent step, outlast a stop."""

import numpy as np
import pytest
from toy_datasets import imported

from swm_ray.bench.recordings import write_npz
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.rllib import mirror


def test_a_failed_save_leaves_the_checkpoint_before_it(
    cli, start_trainer, tmp_path, bucket, monkeypatch
):
    takes = [{"state": np.full((21, 4), n), "action": np.arange(20) % 2} for n in range(3)]
    data = imported(cli, write_npz(tmp_path / "s", takes), "--image", "none").path
    settings = {"method": "dreamer", "preset": "smoke", "data.path": str(data)}
    settings |= {"data.pretrain": 50, "runtime.checkpoint_seconds": 1e-9}
    config = resolve("gym:CartPole-v1", settings=settings.items())
    trainer, _ = start_trainer(bucket / "run", config)
    assert trainer.pretrain() == 25
    with monkeypatch.context() as broken:
        broken.setattr(mirror, "side_by_side", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            trainer.pretrain()
    mirror.working_copy.cache_clear()  # as on another node
    trainer, _ = start_trainer(bucket / "run", config)
    assert (trainer.algorithm.updates, trainer.pretrain()) == (25, 50)
    steps, _ = trainer.advance()
    assert trainer.lineage.checkpoint_steps() == [steps]
    assert not (trainer.lineage.root / "pretraining").files()
