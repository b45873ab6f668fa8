"""A folder with an `.npz` file an episode."""

from functools import partial
from pathlib import Path

from swm_ray.data.importers.boundaries import episode_spans
from swm_ray.data.importers.decoders.arrays import read_npz
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Columns, Recording, Recordings, Source, files
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError


def read(path: Path, options: ImportOptions) -> Source:
    paths = files(path, (".npz",))
    validation = held_out(file.stem for file in paths)

    def recordings() -> Recordings:
        for file in paths:
            yield Recording(str(file), partial(_columns, file), file.stem in validation)

    return Source(recordings, len(paths))


def _columns(file: Path) -> Columns:
    columns = read_npz(file)
    # Some recorders keep `done` raised for an episode's last few steps.
    if (joined := sum(len(span) > 1 for span in episode_spans(columns) or ())) > 1:
        raise InputError(
            f"holds {joined} episodes end to end. Save a file for each, or save the same arrays "
            "as HDF5"
        )
    return columns
