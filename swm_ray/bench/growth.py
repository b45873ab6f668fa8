"""`bench growth`: time and peak memory of importing and training, at N and 10 N episodes.

Updates and evaluation episodes grow with the data.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from swm_ray.bench.recordings import Take, write_npz
from swm_ray.bench.results import Rows
from swm_ray.errors import InputError, RunError
from swm_ray.storage.run_folder import RunFolder

_FRAMES, _SIDE = 50, 64
_FEWEST = 10


def survey(words: Sequence[str], count: int = 60) -> Rows:
    if words or count < _FEWEST:
        raise InputError(f"bench growth takes --episodes alone, and at least {_FEWEST} of them")
    return tenfold(_measure(count), _measure(10 * count))


def tenfold(small: dict[str, float], large: dict[str, float], prefix: str = "") -> Rows:
    for name, value in small.items():
        yield prefix + name, {"N": value, "10 N": large[name], "ratio": large[name] / value}


def episodes(count: int) -> list[Take]:
    """A coarse random picture that scrolls."""
    rng, takes = np.random.default_rng(0), []
    for _ in range(count):
        coarse = rng.integers(0, 256, (_SIDE // 4, _SIDE // 4, 3), np.uint8)
        ground = coarse.repeat(4, 0).repeat(4, 1)
        frames = np.stack([np.roll(ground, step, 1) for step in range(_FRAMES)])
        takes.append(Take(frames, *(rng.random((_FRAMES, n), np.float32) for n in (2, 3, 4))))
    return takes


def watch(command: Sequence[str], pause: float) -> tuple[str, float, float]:
    """A command's output, and its peak private MB: over all its processes, and in the largest."""
    if sys.platform != "linux":
        raise InputError("This benchmark needs Linux, which tells private memory from mapped files")
    with tempfile.TemporaryFile("w+") as log:
        child, total, largest = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT), 0, 0
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = [one.memory_info() for one in (child, *child.children(recursive=True))]
                sizes = [one.rss - one.shared for one in memory]
                total, largest = max(total, sum(sizes)), max(largest, *sizes)
            time.sleep(pause)
        log.seek(0)
        if child.returncode:
            raise RunError(log.read())
        return log.read(), total / 2**20, largest / 2**20


def _measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        source, data, run = (f"{scratch}/{name}" for name in ("source", "data", "run"))
        write_npz(Path(source), episodes(count))
        budgets = [f"sae.steps={count}", f"dynamics.steps={count}", f"eval.episodes={count // 10}"]
        commands = (
            ["dataset", "import", source, "--out", data],
            ["train", "--data", data, "--preset", "smoke", "--out", run, *budgets],
        )
        began = time.monotonic()
        watched = [watch([sys.executable, "-m", "swm_ray", *one], pause=0.2) for one in commands]
        return {
            "seconds": time.monotonic() - began,
            "seconds encoding": RunFolder.open(run).finished["encode"].seconds,
            "MB in all": max(total for _, total, _ in watched),
            "MB in the largest process": max(largest for *_, largest in watched),
        }
