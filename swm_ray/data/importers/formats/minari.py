"""Minari's data sets, in HDF5, Arrow or Parquet storage. The environment is never made."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.detection import minari_folder
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Columns, Recording, Recordings, Source, blame, files
from swm_ray.errors import InputError

Space = dict[str, Any]

_OF_STEPS = ("actions", "rewards", "terminations", "truncations")
_LARGEST = {"float16": 65504.0, "int32": 2.0**31, "int64": 2.0**63}


def read(path: Path, options: ImportOptions) -> Source:
    folder = minari_folder(path) or path
    with blame(folder / "metadata.json"):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        count, storage = int(metadata["total_episodes"]), metadata.get("data_format", "hdf5")
        if storage not in ("hdf5", "arrow", "parquet"):
            raise InputError(f"has the storage '{storage}'. Convert it to hdf5, arrow or parquet")
        # A tuple's parts are named by number, and in HDF5 with a prefix.
        part = "_index_" if storage == "hdf5" else ""
        spaces = {
            key: space
            for name in ("observation", "action")
            if f"{name}_space" in metadata
            for key, space in _leaves(json.loads(metadata[f"{name}_space"]), f"{name}s", part)
        }
        boxes = {key: space for key, space in spaces.items() if space["type"] == "Box"}
        shapes = {key: tuple(box["shape"]) for key, box in boxes.items()}
        bounds = {key: _bounds(box) for key, box in boxes.items()}
        choices = {
            key: range(space["start"], space["start"] + space["n"])
            for key, space in spaces.items()
            if space["type"] == "Discrete"
        }
    if storage == "hdf5":
        return Source(lambda: _groups(folder / "main_data.hdf5", count), count, bounds, choices)
    return Source(lambda: _tables(folder, storage, count, shapes), count, bounds, choices)


def _bounds(box: Space) -> tuple[NDArray, NDArray]:
    """Environments write a type's largest value for "no bound", and Gymnasium does for integers."""
    largest = _LARGEST.get(box["dtype"], float(np.finfo(np.float32).max))
    low, high = (np.ravel(box[end]).astype(np.float64) for end in ("low", "high"))
    return np.where(low > -largest / 2, low, -np.inf), np.where(high < largest / 2, high, np.inf)


def _leaves(space: Space, key: str, part: str) -> Iterator[tuple[str, Space]]:
    if space["type"] == "Dict":
        for name, inner in space["subspaces"].items():
            yield from _leaves(inner, f"{key}/{name}", part)
    elif space["type"] == "Tuple":
        for number, inner in enumerate(space["subspaces"]):
            yield from _leaves(inner, f"{key}/{part}{number}", part)
    else:
        yield key, space


def _groups(file: Path, count: int) -> Recordings:
    from swm_ray.data.importers.decoders.hdf5 import group_columns, open_file

    with blame(file), open_file(file) as root:
        for group in (f"episode_{number}" for number in range(count)):
            yield Recording(f"{file}: {group}", partial(group_columns, root, group))


def _tables(
    folder: Path, storage: str, count: int, shapes: dict[str, tuple[int, ...]]
) -> Recordings:
    from swm_ray.data.importers.decoders.arrow import open_table

    def columns(number: int) -> Columns:
        parts = files(folder / str(number), (f".{storage}",))
        if len(parts) != 1:
            raise InputError(f"has {len(parts)} .{storage} files, not 1. Copy it again")
        table = open_table(parts[0], shapes)
        # The last row holds the last observation, and padding for all else.
        frames, steps = (table.columns(range(table.length - fewer)) for fewer in (0, 1))
        return frames | {key: steps[key] for key in steps if key.partition("/")[0] in _OF_STEPS}

    for number in range(count):
        yield Recording(f"{folder}: episode {number}", partial(columns, number))
