"""Reading parts of a `.npy` file that is not worth mapping or fetching whole."""

import io
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.storage.files import DamagedError

_HEADER_BYTES = 4096
_SKIPPED_BYTES = 16 * 2**10  # cheaper to read than to ask again after
_LONGEST_BYTES = 8 * 2**20


class RangedArray(NamedTuple):
    path: AnyPath
    read_into: Callable[[int, memoryview], int]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def open(cls, path: AnyPath) -> Self:
        read_into = _disk_reader(path) if isinstance(path, Path) else _bucket_reader(path)
        read_into(0, start := memoryview(bytearray(_HEADER_BYTES)))
        npy.read_magic(header := io.BytesIO(start))
        shape, _, dtype = npy.read_array_header_1_0(header)
        return cls(path, read_into, header.tell(), shape, dtype)

    def fill(self, result: NDArray, places: NDArray[np.int64], items: NDArray[np.int64]) -> None:
        """`result[places] = array[items]` for one run of items, each as large as a result's row."""
        rows = np.empty((items[-1] + 1 - items[0], *result.shape[1:]), self.dtype)
        self.read(int(items[0]), rows)
        result[places] = rows[items - items[0]]

    def read(self, first: int, rows: NDArray) -> None:
        """`rows[:] = array[first : first + len(rows)]`, with no copy on the way from a disk."""
        start = self.offset + first * rows[0].nbytes
        if self.read_into(start, rows.reshape(-1).view(np.uint8).data) < rows.nbytes:
            raise DamagedError(f"{self.path}: is cut short. Restore it from a copy")


def runs(items: NDArray[np.int64], size: int) -> list[slice]:
    """Sorted items of `size` bytes, in groups that are each best read at once."""
    apart = (np.diff(items) - 1) * size > _SKIPPED_BYTES
    cuts = np.flatnonzero(apart | (np.diff(items * size // _LONGEST_BYTES) > 0)) + 1
    return [*map(slice, [0, *cuts], [*cuts, None])]


def _disk_reader(path: Path) -> Callable[[int, memoryview], int]:
    descriptor = os.open(path, os.O_RDONLY)
    if hasattr(os, "posix_fadvise"):  # or the system reads megabytes round each part
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def read_into(start: int, target: memoryview) -> int:
        return os.preadv(descriptor, [target], start)

    weakref.finalize(read_into, os.close, descriptor)
    return read_into


def _bucket_reader(path: BucketPath) -> Callable[[int, memoryview], int]:
    read = path.reader()

    def read_into(start: int, target: memoryview) -> int:
        piece = read(start, len(target))
        target[: len(piece)] = piece
        return len(piece)

    return read_into
