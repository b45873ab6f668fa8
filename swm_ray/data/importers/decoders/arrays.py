"""NumPy's files, read a block at a time and never unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from swm_ray.data.importers.source import Column, block_rows
from swm_ray.errors import InputError


def read_npy(path: Path) -> Column | None:
    return _column(lambda: path.open("rb"))


def read_npz(path: Path) -> dict[str, Column]:
    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
    except zipfile.BadZipFile:
        raise InputError(
            "is not a whole .npz archive: it is cut short, or a pickle, which is never opened. "
            "Copy it again, or write it with numpy.savez"
        ) from None
    found = {name.removesuffix(".npy"): _column(partial(member, name)) for name in names}
    return {key: column for key, column in found.items() if column is not None}


def _column(opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Column | None:
    """None for text or a single number."""
    with opened() as file:
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, column_major, dtype = header(file)
        start = file.tell()
    if dtype.hasobject:
        return Column(0, (), tuple, "pickled")
    if not shape or dtype.kind not in "biuf":
        return None
    length, row = shape[0], shape[1:]
    # In column-major order no row is whole before the end of the file.
    step = max(1, length) if column_major else block_rows(row, dtype.itemsize)

    def blocks() -> Iterator[NDArray]:
        with opened() as file:
            file.read(start)  # a seek would turn off the archive's checksum
            for first in range(0, length, step):
                count = min(step, length - first)
                size = count * math.prod(row) * dtype.itemsize
                if len(content := file.read(size)) < size:
                    raise InputError("an array in it is cut short. Copy the file again")
                block = np.frombuffer(content, dtype)
                yield block.reshape((count, *row), order="F" if column_major else "C")

    return Column(length, row, blocks)
