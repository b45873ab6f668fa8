"""A chunked array of HDF5 or zarr, as a column."""

import math
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.pixels import decode
from swm_ray.data.importers.source import Column, block_rows

_ENCODED_ROWS = 16
_BAND_BYTES = 2**23


class BandedArray:
    """Reads whole bands of chunks and keeps the last, so that each chunk is inflated once.

    `fill` reads some rows into an array. The rows of an `encoded` one are JPEG or PNG files.
    """

    def __init__(
        self, array: Any, fill: Callable[[NDArray, slice], None], encoded: bool = False
    ) -> None:
        self._array, self._fill, self._encoded = array, fill, encoded
        self.length, self._row = array.shape[0], array.shape[1:]
        step = _ENCODED_ROWS if encoded else block_rows(self._row, array.dtype.itemsize)
        chunk = array.chunks[0] if array.chunks and not array.dtype.hasobject else 1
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
                try:
                    self._band = first, self._read(first, first + self._step)
                except Exception:  # the damage may lie in another episode's part of the band
                    yield self._read(max(first, span.start), min(first + self._step, span.stop))
                    continue
            yield self._band[1][max(0, span.start - first) : span.stop - first]

    def _read(self, first: int, stop: int) -> NDArray:
        rows, dtype = slice(first, min(stop, self.length)), self._array.dtype
        shape = rows.stop - first, *self._row
        if self._encoded:
            return self._array[rows]
        if math.prod(shape) * dtype.itemsize <= _BAND_BYTES:
            band = np.empty(shape, dtype)
        else:  # the chunks that either library chooses span more rows the longer an array is
            with tempfile.TemporaryFile() as file:
                band = np.asarray(np.memmap(file, dtype, "w+", shape=shape))
        if band.size:
            self._fill(band, rows)
        return band
