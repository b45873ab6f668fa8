"""Where a command's outputs go."""

import os
from pathlib import Path
from typing import NamedTuple

from swm_ray.buckets.path import AnyPath, BucketPath, Named, as_path, reached
from swm_ray.config.run import RunConfig
from swm_ray.errors import InputError
from swm_ray.storage.files import nearest_existing, obstacle
from swm_ray.storage.node_cache import node_folder
from swm_ray.storage.sweep_folder import INDEX

RUNS = "SWM_RAY_RUNS"


class Locations(NamedTuple):
    run: AnyPath
    cache: AnyPath
    tracking: Path  # the folder of the default MLflow database


def is_temporary(path: Path) -> bool:
    """Whether a path lies in the copy of a job's working directory, which Ray deletes."""
    return "working_dir_files" in path.parts


def anchor(name: Named) -> AnyPath:
    """An absolute path. A relative one starts at SWM_RAY_RUNS, if that is set.

    In a job's working directory it otherwise starts at `~/swm_ray`.
    """
    if isinstance(path := reached(name), BucketPath):
        return path
    if not path.is_absolute() and (base := os.environ.get(RUNS)):
        if isinstance(root := as_path(base), BucketPath):
            if os.path.normpath(path).split("/")[0] == "..":
                raise InputError(f"{name}: leads out of {RUNS} ({root}). Give the whole path")
            return reached(f"{root}/{os.path.normpath(path)}".removesuffix("/."))
        path = root / path
    here = Path.home() / "swm_ray" if is_temporary(Path.cwd()) else Path.cwd()
    absolute = (here / path).resolve()
    if is_temporary(absolute):
        raise InputError(f"{name}: Ray deletes that folder after the job. Name a lasting one")
    return absolute


def find_run(name: str) -> AnyPath:
    """A run to read: as the path stands, or else where `anchor` put it."""
    given = reached(name).absolute()
    return given if given.exists() else anchor(name)


def find_input(name: str) -> str:
    """A data set or a config. It stays as it was given, unless it is only where `anchor` put it."""
    if reached(name).exists() or ".." in Path(name).parts:
        return name
    return str(found) if (found := anchor(name)).exists() else name


def shared_folder(run: AnyPath) -> AnyPath:
    """Beside the run, or inside it where its parent is read-only, as above a mounted volume."""
    if run.parent != run and (run.parent / INDEX).exists():  # a trial shares its sweep's
        return shared_folder(run.parent)
    beside = run.parent
    writable = isinstance(beside, BucketPath) or os.access(nearest_existing(beside), os.W_OK)
    return beside if writable else run


def tracking_folder(run: AnyPath) -> Path:
    """SQLite needs a disk. For a bucket it holds a copy of what the run folders say."""
    if isinstance(run, BucketPath):
        return node_folder().joinpath("mlflow", *run.bucket)
    return Path(str(shared_folder(run)))


def cache_folder(config: RunConfig, run: AnyPath) -> AnyPath:
    named = getattr(config.runtime, "cache", None)
    return anchor(named) if named else shared_folder(run) / "swm_cache"


def locate(config: RunConfig, out: Named) -> Locations:
    run = anchor(out)
    if isinstance(run, BucketPath) and not run.parts:
        raise InputError(f"--out: {run} is a whole bucket. Name a folder in it")
    cache = cache_folder(config, run)
    for name, path in (("--out", run), ("runtime.cache", cache)):
        if blocked := obstacle(path):
            keys = ". Check that the credentials may write" * isinstance(blocked, BucketPath)
            raise InputError(f"{name}: {blocked} is not a folder that can be written to{keys}")
    return Locations(run, cache, tracking_folder(run))
