"""Arrays that are cut into shards, written piece by piece and read through memory maps."""

import resource
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from swm_ray.storage.bundle import MANIFEST, Draft, read_bundle, usable, write_bundle
from swm_ray.storage.files import read_json


def cut(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def _in_parallel(check: Callable[[Path], Any], paths: Iterable[Path]) -> list[Any]:
    """One core hashes more slowly than a fast disk reads."""
    with ThreadPoolExecutor() as threads:
        return list(threads.map(check, paths))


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
    """The shards that cover `spans`. Rows are numbered through all of them, in order."""

    def __init__(self, root: Path, spans: Sequence[range]) -> None:
        self.root, self.spans = root, list(spans)
        self._starts: dict[str, NDArray[np.int64]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root, self.spans)

    def path(self, shard: int) -> Path:
        span = self.spans[shard]
        return self.root / f"{span.start:08d}-{span.stop:08d}"

    def missing(self) -> list[int]:
        found = _in_parallel(usable, map(self.path, range(len(self.spans))))
        return [shard for shard, whole in enumerate(found) if not whole]

    def verify(self, rows: range | None = None) -> None:
        """For a store that cannot be made again: refuse if a shard in that range is damaged."""
        paths = [
            self.path(shard)
            for shard, span in enumerate(self.spans)
            if rows is None or (span.start < rows.stop and rows.start < span.stop)
        ]
        _in_parallel(read_bundle, paths)

    @contextmanager
    def write(self, shard: int) -> Iterator[ShardWriter]:
        with write_bundle(self.path(shard)) as draft, ExitStack() as files:
            writer = ShardWriter(draft, files)
            yield writer
            writer.finish()

    def facts(self, shard: int) -> dict[str, Any]:
        return read_json(self.path(shard) / MANIFEST)

    def array(self, shard: int, name: str) -> NDArray:
        return self._mapped(shard, name)

    def starts(self, name: str) -> NDArray[np.int64]:
        """The number of each shard's first row, and then the total."""
        if name not in self._starts:
            rows = [self.facts(shard)["rows"][name] for shard in range(len(self.spans))]
            self._starts[name] = np.cumsum([0, *rows])
        return self._starts[name]

    def gather(self, name: str, rows: NDArray, columns: NDArray | None = None) -> NDArray:
        """`whole[rows]` or `whole[rows, columns]`, reading nothing else."""
        starts, sample = self.starts(name), self.array(0, name)
        tail = sample.shape[1 if columns is None else 2 :]
        result = np.empty((rows.size, *tail), sample.dtype)
        if result.size:
            # Few rows lie in each of many shards, so all that can be is done outside the loop.
            order = rows.argsort(axis=None)
            wanted, inner = rows.take(order), None if columns is None else columns.take(order)
            shards = starts.searchsorted(wanted, side="right") - 1
            local = wanted - starts[shards]
            firsts = [0, *((shards[1:] != shards[:-1]).nonzero()[0] + 1).tolist()]
            groups = map(slice, firsts, [*firsts[1:], None])
            for shard, group in zip(shards[firsts].tolist(), groups, strict=True):
                array, at = self._mapped(shard, name), local[group]
                result[order[group]] = (
                    array.take(at, 0) if inner is None else array[at, inner[group]]
                )
        return result.reshape(*rows.shape, *tail)

    @cached_property
    def _mapped(self) -> Any:
        def open_map(shard: int, name: str) -> NDArray:
            return np.asarray(np.load(self.path(shard) / f"{name}.npy", mmap_mode="r"))

        # Each map holds a file descriptor, and a worker reads up to three stores.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return lru_cache(maxsize=min(8192, limit // 5) if limit > 0 else 8192)(open_map)
