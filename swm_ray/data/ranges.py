"""Reading parts of a `.npy` file that is not worth mapping or fetching whole."""

import io
import math
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.storage.files import DamagedError

_HEADER_BYTES = 4096
_SKIPPED_BYTES = 16 * 2**10  # cheaper to read than to ask again after
_LONGEST_BYTES = 8 * 2**20


class RangedArray(NamedTuple):
    path: AnyPath
    read: Callable[[int, int], bytes | memoryview]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def open(cls, path: AnyPath) -> Self:
        read = _disk_reader(path) if isinstance(path, Path) else path.reader()
        npy.read_magic(header := io.BytesIO(read(0, _HEADER_BYTES)))
        shape, _, dtype = npy.read_array_header_1_0(header)
        return cls(path, read, header.tell(), shape, dtype)

    def fill(self, result: NDArray, places: NDArray[np.int64], items: NDArray[np.int64]) -> None:
        """`result[places] = array[items]` for one run of items, each as large as a result's row."""
        size, first = self.dtype.itemsize * math.prod(result.shape[1:]), int(items[0])
        length = (int(items[-1]) + 1 - first) * size
        if len(raw := self.read(self.offset + first * size, length)) < length:
            raise DamagedError(f"{self.path}: is cut short. Restore it from a copy")
        result[places] = np.frombuffer(raw, self.dtype).reshape(-1, *result.shape[1:])[
            items - first
        ]


def runs(items: NDArray[np.int64], size: int) -> list[slice]:
    """Sorted items of `size` bytes, in groups that are each best read at once."""
    apart = (np.diff(items) - 1) * size > _SKIPPED_BYTES
    cuts = np.flatnonzero(apart | (np.diff(items * size // _LONGEST_BYTES) > 0)) + 1
    return [*map(slice, [0, *cuts], [*cuts, None])]


def _disk_reader(path: Path) -> Callable[[int, int], bytes]:
    descriptor = os.open(path, os.O_RDONLY)
    if hasattr(os, "posix_fadvise"):  # or the system reads megabytes round each part
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def read(start: int, length: int) -> bytes:
        return os.pread(descriptor, length, start)

    weakref.finalize(read, os.close, descriptor)
    return read
