"""Dreamer's memory beyond its replay."""

import ctypes
import gc
import re
from pathlib import Path

import numpy as np
import pytest
import ray

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.workers import DreamerWorkers
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.storage.checkpoints import CheckpointDir


@pytest.mark.slow
@pytest.mark.parametrize("runners", [0, 1])
def test_memory_is_flat_over_ten_times_the_smoke_presets_steps(cluster, tmp_path, runners):
    """The replay is full from the start. The curves alone grow, by a point every 50 steps."""
    settings = {"preset": "smoke", "train.steps": 3300, "train.capacity": 128}
    settings |= {"runtime.checkpoint_seconds": 1, "runtime.env_runners": runners}
    config = resolve("catch", settings=settings.items())

    def use(runner):
        """Resident and allocated megabytes, and objects. The first also holds the heap's gaps."""
        gc.collect()
        kilobytes = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]
        (ask := ctypes.CDLL(None).mallinfo2).restype = type(
            "Heap", (ctypes.Structure,), {"_fields_": [("counts", ctypes.c_size_t * 10)]}
        )
        counts = ask().counts
        mapped, allocated = counts[4], counts[7]
        return int(kilobytes) / 1e3, (mapped + allocated) / 1e6, len(gc.get_objects())

    @ray.remote(num_cpus=0, max_calls=1)
    def train():
        from swm_ray.dreamer.rllib.trainer import AlgorithmDriver

        trainer, shape, found = (
            AlgorithmDriver(),
            DreamerWorkers(WorkerSpec(1, 1, gpu=False), 0),
            [],
        )
        trainer.start(
            config, shape, tmp_path, CheckpointDir(tmp_path), EnvTimeout(600, tmp_path / "note"), {}
        )
        for steps in (300, 3300):
            while trainer.algorithm.agent_steps < steps:
                trainer.advance()
            # The first checkpoint fills caches once, and a fast machine has made none by step 300.
            trainer._save(anyway=True)
            found.append(trainer.algorithm.env_runner_group.foreach_env_runner(use))
        trainer.stop()
        return found

    first, last = np.array(ray.get(train.remote()))
    assert len(last) == 1 + runners
    assert (last - first < [20, 3, 100]).all(), (first, last)  # over 375 updates
