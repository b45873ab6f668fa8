"""Arrays that are cut into shards, written piece by piece and read by rows.

An array that fits in memory is mapped. A larger one is read in parts, side by side: from the
node's copy if it fits in the node's cache, and else from its bucket.
"""

import math
import resource
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
from numpy.lib import format as npy
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.buckets.service import side_by_side
from swm_ray.data.ranges import RangedArray, runs
from swm_ray.storage import node_cache
from swm_ray.storage.bundle import MANIFEST, Draft, open_member, read_bundle, usable, write_bundle
from swm_ray.storage.files import read_json

_SHARE = 0.25  # of the memory or the node's cache that one array may take


def cut(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


class ShardWriter:
    """Appends rows to named `.npy` files, so that a shard need not fit in memory."""

    def __init__(self, draft: Draft, files: ExitStack) -> None:
        self.facts = draft.facts
        self._folder, self._files = draft.folder, files
        self._arrays: dict[str, tuple[IO[bytes], dict[str, Any]]] = {}

    def append(self, name: str, rows: NDArray) -> None:
        file: IO[bytes]
        header: dict[str, Any]
        if name not in self._arrays:
            file = self._files.enter_context((self._folder / f"{name}.npy").open("wb"))
            shape = (0, *rows.shape[1:])
            header = {"descr": rows.dtype.str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(file, header)
            self._arrays[name] = file, header
        file, header = self._arrays[name]
        count, *tail = header["shape"]
        if (rows.dtype.str, list(rows.shape[1:])) != (header["descr"], tail):
            raise ValueError(f"rows of '{name}' changed from {tail} to {list(rows.shape[1:])}")
        file.write(rows.tobytes())
        header["shape"] = (count + len(rows), *tail)

    def finish(self) -> None:
        # NumPy pads a header so that the first axis can grow in place.
        for file, header in self._arrays.values():
            file.seek(0)
            npy.write_array_header_1_0(file, header)
        self.facts["rows"] = {
            name: header["shape"][0] for name, (_, header) in self._arrays.items()
        }


class Store:
    """The shards that cover `spans`. Rows are numbered through all of them, in order.

    From each key of `later` on, spans lie in the folder of that name beside `root`.
    """

    def __init__(
        self, root: AnyPath, spans: Sequence[range], later: Mapping[int, str] = {}
    ) -> None:
        self.root, self.spans, self.later = root, list(spans), later
        self._starts: dict[str, NDArray[np.int64]] = {}
        self._facts: dict[int, dict[str, Any]] = {}
        self._bytes: dict[str, int] = {}
        self._fetched: set[tuple[int, str]] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root, self.spans, self.later)

    def path(self, shard: int) -> AnyPath:
        span = self.spans[shard]
        begun = [first for first in self.later if first <= span.start]
        root = self.root.parent / self.later[max(begun)] if begun else self.root
        return root / f"{span.start:08d}-{span.stop:08d}"

    def missing(self) -> list[int]:
        self._facts.clear()
        found = side_by_side(partial(usable, fetch=False), map(self.path, range(len(self.spans))))
        return [shard for shard, whole in enumerate(found) if not whole]

    def verify(self, rows: range | None = None) -> None:
        """For a store that cannot be made again: refuse if a shard in that range is damaged."""
        paths = [
            self.path(shard)
            for shard, span in enumerate(self.spans)
            if rows is None or (span.start < rows.stop and rows.start < span.stop)
        ]
        side_by_side(read_bundle, paths)

    @contextmanager
    def write(self, shard: int) -> Iterator[ShardWriter]:
        with write_bundle(self.path(shard)) as draft, ExitStack() as files:
            writer = ShardWriter(draft, files)
            yield writer
            writer.finish()

    def facts(self, shard: int) -> dict[str, Any]:
        if shard not in self._facts:
            self._facts[shard] = read_json(self.path(shard) / MANIFEST)
        return self._facts[shard]

    def all_facts(self) -> list[dict[str, Any]]:
        side_by_side(self.facts, set(range(len(self.spans))) - self._facts.keys())
        return [*map(self.facts, range(len(self.spans)))]

    def array(self, shard: int, name: str) -> NDArray:
        """One shard's, mapped. The maps of a large array are let go, so that copies can be."""
        lasting = isinstance(self.root, Path) or self._fits(name, self._copy_room, shard)
        return (self._mapped if lasting else self._mapped_briefly)(shard, name)

    def starts(self, name: str) -> NDArray[np.int64]:
        """The number of each shard's first row, and then the total."""
        if name not in self._starts:
            self._starts[name] = np.cumsum([0, *(one["rows"][name] for one in self.all_facts())])
        return self._starts[name]

    def size(self, name: str) -> int:
        """In bytes, over all shards."""
        if name not in self._bytes:
            self._bytes[name] = sum(f["files"][f"{name}.npy"]["bytes"] for f in self.all_facts())
        return self._bytes[name]

    def gather(self, name: str, rows: NDArray, columns: NDArray | None = None) -> NDArray:
        """`whole[rows]` or `whole[rows, columns]`, reading little else."""
        starts = self.starts(name)
        mapped = self._fits(name, min(self._copy_room, self.memory_room))
        sample = self._mapped(0, name) if mapped else self._ranged(0, name)
        tail = sample.shape[1 if columns is None else 2 :]
        result = np.empty((rows.size, *tail), sample.dtype)
        if not result.size:
            return result.reshape(*rows.shape, *tail)
        # Few rows lie in each of many shards, so all that can be is done outside the loop.
        width = 1 if columns is None else sample.shape[1]
        items = rows.ravel() if columns is None else rows.ravel() * width + columns.ravel()
        order = items.argsort()
        wanted = items[order]
        shards = (starts * width).searchsorted(wanted, side="right") - 1
        local = wanted - starts[shards] * width
        firsts = [0, *((shards[1:] != shards[:-1]).nonzero()[0] + 1).tolist()]
        groups = dict(
            zip(shards[firsts].tolist(), map(slice, firsts, [*firsts[1:], None]), strict=True)
        )
        if isinstance(self.root, BucketPath):
            self._fetch(groups, name, self._mapped if mapped else self._ranged)
        parts = []
        for shard, group in groups.items():
            if mapped:
                array = self._mapped(shard, name)
                array = array if columns is None else array.reshape(-1, *tail)
                result[order[group]] = array.take(local[group], 0)
            else:
                places, at = order[group], local[group]
                parts += [(shard, places[run], at[run]) for run in runs(at, result[0].nbytes)]
        if parts:
            side_by_side(lambda part: self._ranged(part[0], name).fill(result, *part[1:]), parts)
        return result.reshape(*rows.shape, *tail)

    def read_blocks(self, name: str, firsts: NDArray[np.int64], blocks: NDArray) -> None:
        """Fills each block with the rows from its first on. After the last row comes row 0."""
        starts, parts = self.starts(name).tolist(), []
        for row, rest in zip(firsts.tolist(), blocks, strict=True):
            while len(rest):
                shard = bisect_right(starts, row) - 1
                count = min(len(rest), starts[shard + 1] - row)
                parts.append((shard, row - starts[shard], rest[:count]))
                row, rest = (row + count) % starts[-1], rest[count:]
        if isinstance(self.root, BucketPath):
            self._fetch((shard for shard, *_ in parts), name, self._ranged)
        side_by_side(lambda part: self._ranged(part[0], name).read(*part[1:]), parts)

    def _fits(self, name: str, room: float, shard: int | None = None) -> bool:
        """Judged by one shard where the others may not be there yet."""
        if shard is None:
            return self.size(name) <= room
        return self.facts(shard)["files"][f"{name}.npy"]["bytes"] * len(self.spans) <= room

    def _fetch(self, shards: Iterable[int], name: str, how: Callable[[int, str], Any]) -> None:
        if new := {(shard, name) for shard in shards} - self._fetched:
            side_by_side(lambda one: how(*one), new)
            self._fetched |= new

    def _map(self, shard: int, name: str) -> NDArray:
        facts = self.facts(shard) if isinstance(self.root, BucketPath) else {}
        load = partial(np.load, mmap_mode="r")
        return np.asarray(open_member(self.path(shard), f"{name}.npy", facts, load))

    def _open(self, shard: int, name: str) -> RangedArray:
        if self._fits(name, self._copy_room):
            return open_member(self.path(shard), f"{name}.npy", self.facts(shard), RangedArray.open)
        return RangedArray.open(self.path(shard) / f"{name}.npy")

    @cached_property
    def _copy_room(self) -> float:
        return math.inf if isinstance(self.root, Path) else node_cache.limit() * _SHARE

    @cached_property
    def memory_room(self) -> float:
        total = psutil.virtual_memory().total
        with suppress(OSError, ValueError):  # a container's limit
            total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return total * _SHARE

    @cached_property
    def _mapped(self) -> Callable[[int, str], NDArray]:
        return lru_cache(_open_files())(self._map)

    @cached_property
    def _mapped_briefly(self) -> Callable[[int, str], NDArray]:
        return lru_cache(2)(self._map)

    @cached_property
    def _ranged(self) -> Callable[[int, str], RangedArray]:
        return lru_cache(_open_files())(self._open)


def _open_files() -> int:
    """Each holds a file descriptor, and a worker reads up to three stores."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(8192, limit // 5) if limit > 0 else 8192
