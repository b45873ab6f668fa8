"""Which tables, sweeps and runs a list of paths names."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from swm_ray.buckets.path import AnyPath
from swm_ray.compare.runs import Run, is_run
from swm_ray.errors import InputError
from swm_ray.storage.sweep_folder import INDEX, SweepFolder

MAX_DEPTH = 3
MAX_SEARCHED = 20_000

# MLflow keeps copies of every run's results, which would count as runs of their own.
_PASSED_OVER = (".", "swm_cache", "mlflow_artifacts", "mlruns")


@dataclass
class Sources:
    tables: list[AnyPath] = field(default_factory=list)
    sweeps: list[SweepFolder] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def open_sources(paths: Sequence[AnyPath]) -> Sources:
    sources, seen = Sources(), set()
    for path in [found for given in paths for found in folders_under(given)]:
        if path.resolve() in seen:
            sources.warnings.append(f"Duplicate: {path} is named twice, and counts once")
        elif not path.is_dir():
            sources.tables.append(path)
        elif (path / INDEX).is_file():
            sources.sweeps.append(SweepFolder.open(path))
        else:
            sources.runs.append(Run(path))
        seen.add(path.resolve())
    return sources


def folders_under(path: AnyPath) -> list[AnyPath]:
    """The runs and sweeps that a path names, or else the path itself if it is a table."""
    if not path.exists():
        raise InputError(f"{path}: does not exist. Name a run, a sweep or a table of scores")
    if not path.is_dir():
        return [path.parent if path.name in (INDEX, "results.json") else path]
    try:
        found = sorted(_search(path), key=lambda one: one.parts)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
    if not found:
        raise InputError(
            f"{path}: holds no run (config.yaml with results.json) and no sweep ({INDEX}). "
            "Name the --out of a `train` or a `tune`, or a table itself"
        )
    return found


def _search(top: AnyPath) -> Iterator[AnyPath]:
    waiting, searched = deque([(top, 0)]), 0
    while waiting:
        folder, depth = waiting.popleft()
        if (folder / INDEX).is_file() or is_run(folder):
            yield folder
        elif depth < MAX_DEPTH:
            for entry in folder.iterdir():
                if (searched := searched + 1) > MAX_SEARCHED:
                    raise InputError(
                        f"{top}: holds over {MAX_SEARCHED:,} entries outside runs, which is the "
                        "limit of the search. Name the runs' own folder"
                    )
                if entry.is_dir() and not entry.name.startswith((*_PASSED_OVER, "lost+found")):
                    waiting.append((entry, depth + 1))
