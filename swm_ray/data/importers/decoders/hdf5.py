"""An HDF5 group's arrays, as columns."""

from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers Blosc, Zstandard and LZ4)
import numpy as np

from swm_ray.data.importers.decoders.bands import BandedArray
from swm_ray.data.importers.pixels import is_encoded
from swm_ray.data.importers.source import Columns

_METADATA_CACHE_BYTES = 2**18
_MAX_DEPTH = 16  # links can form a loop


def open_file(path: Path) -> h5py.File:
    file = h5py.File(path, "r", rdcc_nbytes=0)  # `BandedArray` keeps the chunks that it needs
    # Left alone, this cache grows with every group visited, to hundreds of megabytes.
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def arrays(group: h5py.Group, prefix: str = "") -> dict[str, BandedArray]:
    """Numbers and encoded pictures by path. Text and single values are left out."""
    found: dict[str, BandedArray] = {}
    for name, member in group.items():
        if isinstance(member, h5py.Group) and prefix.count("/") < _MAX_DEPTH:
            found |= arrays(member, f"{prefix}{name}/")
        elif isinstance(member, h5py.Dataset) and member.shape:
            encoded = _holds_files(member)
            if encoded or member.dtype.kind in "biuf":
                found[prefix + name] = BandedArray(member, member.read_direct, encoded)
    return found


def group_columns(root: h5py.File, group: str) -> Columns:
    return {key: array.column() for key, array in arrays(root[group]).items()}


def _holds_files(dataset: h5py.Dataset) -> bool:
    ragged = dataset.ndim == 1 and dataset.dtype.kind in "OSV"
    if not len(dataset) or not (ragged or (dataset.ndim == 2 and dataset.dtype == np.uint8)):
        return False
    first = dataset[0]
    content = first.tobytes() if isinstance(first, np.ndarray | np.void) else first
    return isinstance(content, bytes) and is_encoded(content)
