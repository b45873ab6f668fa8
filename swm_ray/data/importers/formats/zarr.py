"""Diffusion Policy's replay buffers: arrays under `data`, and `meta/episode_ends`."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from swm_ray.data.importers.boundaries import episode_spans, flat_recordings
from swm_ray.data.importers.decoders.bands import BandedArray
from swm_ray.data.importers.detection import zarr_stores
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Recordings, Source, blame, require_extra
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError


def read(path: Path, options: ImportOptions) -> Source:
    require_extra("zarr", "zarr")
    stores, plans = zarr_stores(path), []
    for store in stores:
        with blame(store):
            spans = episode_spans({key: array.column() for key, array in _arrays(store)})
            if not spans:
                raise InputError("nothing says where episodes end. Add 'meta/episode_ends'")
            plans.append(spans)
    held = held_out(store.stem for store in stores)

    def recordings() -> Recordings:
        for store, spans in zip(stores, plans, strict=True):
            yield from flat_recordings(store, dict(_arrays(store)), spans, store.stem in held)

    return Source(recordings, sum(map(len, plans)))


def _arrays(path: Path) -> Iterator[tuple[str, BandedArray]]:
    import zarr

    store = zarr.storage.ZipStore(path) if path.is_file() else zarr.storage.LocalStore(path)
    for key, array in sorted(zarr.open_group(store, mode="r").members(max_depth=None)):
        if isinstance(array, zarr.Array) and array.shape and array.dtype.kind in "biuf":
            # A chunk that is lost reads as zeros, and zarr also stores none that holds only zeros.
            # That is usual for rewards and flags, and no camera or arm gives it.
            has_gaps = array.size > array.shape[0] and array.nchunks_initialized < array.nchunks
            name = key.removeprefix("data/")
            yield name, BandedArray(array, partial(_fill, name, array, has_gaps))


def _fill(key: str, array: Any, has_gaps: bool, band: NDArray, rows: slice) -> None:
    from zarr.buffer.cpu import NDBuffer

    array.get_basic_selection(rows, out=NDBuffer.from_numpy_array(band))
    firsts = -(rows.start % array.chunks[0]), *[0] * (band.ndim - 1)
    for corner in product(*map(range, firsts, band.shape, array.chunks)) if has_gaps else ():
        sides = zip(corner, array.chunks, strict=True)
        chunk = band[*(slice(max(first, 0), first + side) for first, side in sides)]
        if (chunk == (array.fill_value or 0)).all():
            raise InputError(
                f"'{key}' lacks a chunk at row {rows.start + corner[0]}. Copy the data again. If "
                "it holds only zeros there, save it with write_empty_chunks=True"
            )
