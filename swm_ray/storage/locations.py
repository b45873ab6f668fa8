"""Where a command's outputs go."""

import os
from pathlib import Path
from typing import NamedTuple

from swm_ray.config.run import RunConfig
from swm_ray.errors import InputError
from swm_ray.storage.files import nearest_existing
from swm_ray.storage.sweep_folder import INDEX


class Locations(NamedTuple):
    run: Path
    cache: Path
    tracking: Path  # the folder of the default MLflow database


def is_temporary(path: Path) -> bool:
    """Whether a path lies in the copy of a job's working directory, which Ray deletes."""
    return "working_dir_files" in path.parts


def anchor(path: str | Path) -> Path:
    """An absolute path. In a job's working directory, a relative one starts at `~/swm_ray`."""
    base = Path.home() / "swm_ray" if is_temporary(Path.cwd()) else Path.cwd()
    absolute = (base / Path(path).expanduser()).resolve()
    if is_temporary(absolute):
        raise InputError(f"{path}: Ray deletes that folder after the job. Name a lasting one")
    return absolute


def find_run(path: str) -> Path:
    """A run to read: as the path stands, or else where `anchor` put it."""
    given = Path(path).expanduser().absolute()
    return given if given.exists() else anchor(path)


def tracking_folder(run: Path) -> Path:
    """Beside the run, or inside it where its parent is read-only, as above a mounted volume."""
    if (run.parent / INDEX).exists():  # a trial shares its sweep's
        return tracking_folder(run.parent)
    return run.parent if os.access(nearest_existing(run.parent), os.W_OK) else run


def locate(config: RunConfig, out: str | Path) -> Locations:
    run = anchor(out)
    shared = tracking_folder(run)
    named = getattr(config.runtime, "cache", None)
    cache = anchor(named) if named else shared / "swm_cache"
    for name, path in (("--out", run), ("runtime.cache", cache)):
        nearest = nearest_existing(path)
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{name}: {nearest} is not a folder that can be written to")
    return Locations(run, cache, shared)
