"""HDF5: a group an episode, episodes end to end in flat arrays, or a file an episode."""

import re
from functools import partial
from pathlib import Path

import h5py

from swm_ray.data.importers.boundaries import MARKS, episode_spans, flat_recordings
from swm_ray.data.importers.decoders.hdf5 import arrays, group_columns, open_file
from swm_ray.data.importers.detection import HDF5
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import (
    Recording,
    Recordings,
    Source,
    blame,
    files,
    numeric_order,
)
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError

_ACTIONS = ("action", "actions")


def read(path: Path, options: ImportOptions) -> Source:
    paths = files(path, HDF5) if path.is_dir() else [path]
    plans = []
    for file in paths:
        with blame(file), open_file(file) as root:
            plans.append(_episodes(root, alone=len(paths) == 1))
    held_files = held_out(file.stem for file in paths)

    def recordings() -> Recordings:
        for file, plan in zip(paths, plans, strict=True):
            with blame(file), open_file(file) as root:
                held = file.stem in held_files
                if spans := [part for part in plan if isinstance(part, range)]:
                    yield from flat_recordings(file, arrays(root), spans, held)
                    continue
                held_groups = _held_groups(root, groups := [*map(str, plan)])
                for group in groups:
                    name = str(file) if group == "/" else f"{file}: {group}"
                    read = partial(group_columns, root, group)
                    yield Recording(name, read, held or group in held_groups)

    return Source(recordings, sum(map(len, plans)))


def _held_groups(root: h5py.File, groups: list[str]) -> set[str]:
    """By their own names, or by robomimic's lists of names under `mask`."""
    masks = root["mask"] if isinstance(root.get("mask"), h5py.Group) else {}
    # `20_percent_valid` and its like split subsets, and are no part of the whole's split.
    whole = [name for name in masks if name.isalpha()]
    listed = {demo for name in held_out(["train", *whole]) for demo in masks[name].asstr()[:]}
    return held_out(groups) | {group for group in groups if group.rpartition("/")[2] in listed}


def _episodes(root: h5py.File, alone: bool) -> list[str] | list[range]:
    """Each episode's group, or its rows."""
    marked = any(f"{under}{key}" in root for key in MARKS for under in ("", "meta/", "data/"))
    if not marked and not any(key in root for key in _ACTIONS):
        if groups := _episode_groups(root):
            return groups
        inner = sorted(_groups(root), key=numeric_order)
        if groups := [f"{name}/{group}" for name in inner for group in _episode_groups(root[name])]:
            return groups
    spans = episode_spans({key: array.column() for key, array in arrays(root).items()})
    if spans is None and alone:
        raise InputError(
            f"nothing among {', '.join(list(root)[:20]) or 'its keys'} says where episodes end. "
            "Give each a group, or add 'ep_len', 'episode_ends', 'episode_index' or 'terminals'"
        )
    return ["/"] if spans is None else spans


def _groups(parent: h5py.Group) -> list[str]:
    return [name for name in parent if isinstance(parent.get(name), h5py.Group)]


def _episode_groups(parent: h5py.Group) -> list[str]:
    found = (
        name
        for name in _groups(parent)
        if re.search("[0-9]$", name) or any(key in parent[name] for key in _ACTIONS)
    )
    return sorted(found, key=numeric_order)
