"""`bench imports`: processor time and peak memory of `dataset import`, at N and 10 N episodes."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from swm_ray.bench import recordings
from swm_ray.bench.growth import episodes, tenfold, watch
from swm_ray.bench.results import Rows
from swm_ray.errors import InputError, suggest

# A first import of two episodes loads the libraries, so that the second is timed without them.
_CHILD = """
import sys, time
from swm_ray.cli.main import main
source, out, *flags = sys.argv[1:]
assert main(["dataset", "import", source, "--out", out + "-warm", "--episodes", "2", *flags]) == 0
began = time.process_time()
assert main(["dataset", "import", source, "--out", out, *flags]) == 0
print(time.process_time() - began)
"""
_LIBRARIES = {"minari": "minari", "zarr": "zarr", "lance": "pylance", "rlds": "tfrecord"}
_WRITERS: dict[str, Callable[[Path, list[recordings.Take]], object]] = {
    "dino-wm": recordings.write_dino_wm,
    "minari": recordings.write_minari,
    "lerobot": lambda folder, takes: recordings.write_lerobot(folder, takes, "v3.0", "h264", 1000),
    "zarr": recordings.write_zarr,
    "lance": recordings.write_lance,
    "rlds": lambda folder, takes: recordings.write_rlds(folder, train=takes),
    "hdf5-groups": recordings.write_hdf5_groups,
    "hdf5-flat": recordings.write_hdf5_flat,
    "npz": recordings.write_npz,
    "videos": recordings.write_videos,
}


def survey(words: Sequence[str], count: int = 40) -> Rows:
    """The words are formats."""
    for name in (names := words or [*_WRITERS]):
        if name not in _WRITERS:
            raise InputError(f"bench imports: unknown format '{name}'. {suggest(name, _WRITERS)}")
        if name in _LIBRARIES and not find_spec(name.replace("rlds", "tfrecord")):
            raise InputError(
                f"bench imports: install {_LIBRARIES[name]} to write its format, or name others"
            )
    for name in names:
        yield from tenfold(_measure(name, count), _measure(name, 10 * count), f"{name}, ")


def _measure(name: str, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        _WRITERS[name](source := Path(scratch, "source"), episodes(count))
        flags = ["--image", "top"] if name == "lerobot" else []
        command = [sys.executable, "-c", _CHILD, str(source), f"{scratch}/out", *flags]
        output, _, largest = watch(command, pause=0.005)
    return {"seconds": float(output.splitlines()[-1]), "MB": largest}
