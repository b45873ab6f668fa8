"""The SAE's batches from data that no cache holds, against the storage's sequential rate."""

import math
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np

from swm_ray.bench.results import Request, Timing
from swm_ray.bench.timing import seconds_of
from swm_ray.buckets.path import AnyPath
from swm_ray.data.shards import Store, cut
from swm_ray.storage import node_cache
from swm_ray.storage.leftovers import scratch_folder
from swm_ray.swm.jobs.sae import SaeTask
from swm_ray.swm.settings import SaeConfig
from swm_ray.training.objective import Workers

_WIDTH = 384
_SHARDS = 32
_TIMES_THE_CACHE = 8
_PIECE = 16 * 2**20
_PATCHES = {"smoke": 2**15, "cpu": 2**22, "paper": 2**24}


def time_cold_reading(folder: AnyPath, request: Request) -> dict[str, Timing]:
    """Seconds a gigabyte. The batches read a quarter of the data, so few blocks come twice."""
    patches, config = _PATCHES[request.preset], SaeConfig()
    room = {node_cache.GIGABYTES: str(2 * _WIDTH * patches / _TIMES_THE_CACHE / 1e9)}
    with scratch_folder(folder / "bench") as root, patch.dict(os.environ, room):
        sample = _random_sample(root, patches)
        files = [sample.path(shard) / "tokens.npy" for shard in range(_SHARDS)]
        steps = math.ceil(patches / 4 / config.batch)

        def in_order() -> None:
            for file in files[:: _SHARDS // 8]:
                _read_whole(file)

        def batches(seed: int) -> None:
            store = Store(root, sample.spans)
            store.memory_room = 0
            task = SaeTask(config, seed, store, None, np.arange(0), np.arange(0), store)
            for step in range(steps):
                task.batch(step, Workers())

        seconds: dict[str, list[float]] = {"sequential_gigabyte": [], "cold_sae_gigabyte": []}
        for repeat in range(request.repeats):
            rivals = in_order, lambda seed=repeat: batches(seed)
            for laps, work in zip(seconds.values(), rivals, strict=True):
                _forget(files)
                laps.append(seconds_of(work, "cpu") / (2 * _WIDTH * patches / 4 / 1e9))
    return {name: Timing(laps) for name, laps in seconds.items()}


def _random_sample(root: AnyPath, patches: int) -> Store:
    sample, rng = Store(root, cut(patches, patches // _SHARDS)), np.random.default_rng(0)
    for shard, span in enumerate(sample.spans):
        with sample.write(shard) as writer:
            noise = rng.integers(2**14, size=(len(span), 1, _WIDTH), dtype=np.uint16)
            writer.append("tokens", noise.view(np.float16))
    return sample


def _read_whole(file: AnyPath) -> None:
    if isinstance(file, Path):
        with file.open("rb", buffering=0) as handle:
            piece = bytearray(_PIECE)
            while handle.readinto(piece):
                pass
    else:
        read, start = file.reader(), 0
        while len(read(start, _PIECE)) == _PIECE:
            start += _PIECE


def _forget(files: list[AnyPath]) -> None:
    """Empties this machine's page cache of them. A server's own caches are beyond reach."""
    for file in files:
        if isinstance(file, Path) and hasattr(os, "posix_fadvise"):
            with file.open("rb") as handle:
                os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
