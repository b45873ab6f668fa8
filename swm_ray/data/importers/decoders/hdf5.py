"""An HDF5 group's arrays, as columns."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers Blosc, Zstandard and LZ4)
import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.pixels import decode, is_encoded
from swm_ray.data.importers.source import Column, block_rows

_METADATA_CACHE_BYTES = 2**18
_ENCODED_ROWS = 16
_BAND_BYTES = 2**23
_MAX_DEPTH = 16  # links can form a loop


def open_file(path: Path) -> h5py.File:
    file = h5py.File(path, "r", rdcc_nbytes=0)  # `Array` keeps the chunks that it needs
    # Left alone, this cache grows with every group visited, to hundreds of megabytes.
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


class Array:
    """Reads whole bands of chunks and keeps the last, so that each chunk is inflated once."""

    def __init__(self, dataset: h5py.Dataset, encoded: bool) -> None:
        self._dataset, self._encoded = dataset, encoded
        self.length, self._row = len(dataset), dataset.shape[1:]
        step = _ENCODED_ROWS if encoded else block_rows(self._row, dataset.dtype.itemsize)
        chunk = dataset.chunks[0] if dataset.chunks and not dataset.dtype.hasobject else 1
        self._step = max(1, step // chunk) * chunk
        self._band: tuple[int, NDArray] | None = None

    def column(self, rows: range | None = None) -> Column:
        span = range(self.length) if rows is None else range(self.length)[rows.start : rows.stop]
        if not self._encoded:
            return Column(len(span), self._row, lambda: self._blocks(span))

        def frames() -> Iterator[NDArray]:
            return (decode(bytes(row)) for block in self._blocks(span) for row in block)

        return Column(len(span), (), frames, "encoded")

    def _blocks(self, span: range) -> Iterator[NDArray]:
        for first in range(span.start - span.start % self._step, span.stop, self._step):
            if self._band is None or self._band[0] != first:
                self._band = first, self._read(first)
            yield self._band[1][max(0, span.start - first) : span.stop - first]

    def _read(self, first: int) -> NDArray:
        rows, dtype = np.s_[first : first + self._step], self._dataset.dtype
        shape = min(self._step, self.length - first), *self._row
        if self._encoded or math.prod(shape) * dtype.itemsize <= _BAND_BYTES:
            return self._dataset[rows]
        # The chunks that h5py chooses span more rows the longer an array is: up to gigabytes.
        with tempfile.TemporaryFile() as file:
            band = np.asarray(np.memmap(file, dtype, "w+", shape=shape))
        self._dataset.read_direct(band, rows)
        return band


def arrays(group: h5py.Group, prefix: str = "") -> dict[str, Array]:
    """Numbers and encoded pictures by path. Text and single values are left out."""
    found: dict[str, Array] = {}
    for name, member in group.items():
        if isinstance(member, h5py.Group) and prefix.count("/") < _MAX_DEPTH:
            found |= arrays(member, f"{prefix}{name}/")
        elif isinstance(member, h5py.Dataset) and member.shape:
            encoded = _holds_files(member)
            if encoded or member.dtype.kind in "biuf":
                found[prefix + name] = Array(member, encoded)
    return found


def _holds_files(dataset: h5py.Dataset) -> bool:
    ragged = dataset.ndim == 1 and dataset.dtype.kind in "OSV"
    if not len(dataset) or not (ragged or (dataset.ndim == 2 and dataset.dtype == np.uint8)):
        return False
    first = dataset[0]
    content = first.tobytes() if isinstance(first, np.ndarray | np.void) else first
    return isinstance(content, bytes) and is_encoded(content)
