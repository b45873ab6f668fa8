"""Patches for the SAE from more tokens than memory holds, where a random one costs a disk seek."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.data.shards import Store, cut
from swm_ray.seeds import derive_seed

# Fixed, and not a share of memory, so that the same run has the same batches on any machine.
LARGE_BYTES = 4 * 10**9
_BLOCKS, _BLOCK_BYTES = 64, 2 * 2**20
_WRITTEN_AT_ONCE = 2**16


@dataclass(frozen=True)
class ShufflePatches:
    """The patches of each shard's chosen frames, in random order: [N, 1, D]."""

    features: Store
    frames: NDArray[np.int64]  # sorted
    sample: Store
    seed: int

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        starts = self.features.starts("tokens")

        def shuffle(shard: int) -> None:
            chosen = self.frames[slice(*self.frames.searchsorted(starts[shard : shard + 2]))]
            tokens = self.features.gather("tokens", chosen)
            patches = tokens.reshape(-1, 1, tokens.shape[2])
            rng = np.random.default_rng(derive_seed(self.seed, "patches", shard))
            order = rng.permutation(len(patches))
            with self.sample.write(shard) as writer:
                for part in cut(len(order), _WRITTEN_AT_ONCE) or [range(0)]:
                    writer.append("tokens", patches[order[part.start : part.stop]])

        return shuffle


class BlockReader:
    """Batches from a store whose rows are in random order. Each depends on its step alone.

    A round reads long blocks from many places, and each batch takes its part of every block. The
    next round is read meanwhile.
    """

    def __init__(self, store: Store, batch: int, stream: Callable[[str], np.random.Generator]):
        self._store, self._batch, self._stream = store, batch, stream
        row = store.gather("tokens", np.arange(1))[0]
        self._part = -(-batch // _BLOCKS)
        rows = max(_BLOCK_BYTES // row.nbytes, -(-self._part // len(row)))
        self.round_steps = rows * len(row) // self._part
        # Rounds take these in turn, since fresh pages cost as much as the reading.
        self._buffers = np.empty((2, _BLOCKS, rows, *row.shape), row.dtype)
        self._reader = ThreadPoolExecutor(1)
        self._rounds: dict[int, Future[NDArray]] = {}

    def read(self, step: int, rows: slice) -> NDArray:
        number, place = divmod(step, self.round_steps)
        self._rounds = {
            one: self._rounds.get(one) or self._reader.submit(self._round, one)
            for one in (number, number + 1)
        }
        parts = self._rounds[number].result()[:, place * self._part : (place + 1) * self._part]
        return np.concatenate(parts)[: self._batch][rows]

    def _round(self, number: int) -> NDArray:
        """[blocks, patches, ...], with each block's patches in random order."""
        rng, total = self._stream(f"round {number}"), int(self._store.starts("tokens")[-1])
        blocks = self._buffers[number % 2]
        self._store.read_blocks("tokens", rng.integers(total, size=_BLOCKS), blocks)
        patches = blocks.reshape(_BLOCKS, -1, *blocks.shape[3:])
        are_frames = blocks.shape[2] > 1
        return patches[:, rng.permutation(patches.shape[1])] if are_frames else patches
