"""Processor time and peak private memory of `dataset import` at N and 10 N episodes. Linux only.

python benchmarks/import_scaling.py [--episodes N] [FORMAT ...]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from toy_datasets import Take, write_lerobot, write_npz, write_video  # noqa: E402

FRAMES, SIDE = 50, 64
# A first import of two episodes loads the libraries, so that the second is timed without them.
CHILD = """
import sys, time
from swm_ray.cli.main import main
source, out, *flags = sys.argv[1:]
assert main(["dataset", "import", source, "--out", out + "-warm", "--episodes", "2", *flags]) == 0
began = time.process_time()
assert main(["dataset", "import", source, "--out", out, *flags]) == 0
print(time.process_time() - began)
"""


def episodes(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        ground = rng.integers(0, 256, (SIDE // 4, SIDE // 4, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        frames = np.stack([np.roll(ground, step, 1) for step in range(FRAMES)])
        yield Take(frames, *(rng.random((FRAMES, width), np.float32) for width in (2, 3, 4)))


def videos(folder, takes):
    for number, take in enumerate(takes):
        write_video(folder / f"{number}.mp4", take.frames, "h264")
        np.savetxt(folder / f"{number}.csv", take.actions, delimiter=",")


def hdf5_groups(folder, takes):
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        for number, take in enumerate(takes):
            for key, array in take._asdict().items():
                file[f"data/demo_{number}/{key}"] = array


def hdf5_flat(folder, takes):
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        for key, parts in zip(Take._fields, zip(*takes, strict=True), strict=True):
            file.create_dataset(key, data=np.concatenate(parts), compression="lzf")
        file["ep_len"] = [FRAMES] * len(parts)


def dino_wm(folder, takes):
    (folder / "obses").mkdir(parents=True)
    takes = list(takes)
    for number, take in enumerate(takes):
        torch.save(torch.from_numpy(take.frames), folder / f"obses/episode_{number:03d}.pth")
    for name in ("states", "actions"):
        rows = np.stack([getattr(take, name) for take in takes])
        torch.save(torch.from_numpy(rows), folder / f"{name}.pth")


def minari(folder, takes):
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.new(folder, Box(0, 255, (SIDE, SIDE, 3), np.uint8), Box(0, 1, (2,)))
    zeros = dict.fromkeys(("rewards", "terminations", "truncations"), [0] * (FRAMES - 1))
    storage.update_episodes(
        EpisodeBuffer(observations=t.frames, actions=t.actions[:-1], infos={}, **zeros)
        for t in takes
    )


WRITERS = {
    "dino-wm": dino_wm,
    "minari": minari,
    "lerobot": lambda folder, takes: write_lerobot(folder, list(takes), "v3.0", "h264", 1000),
    "hdf5-groups": hdf5_groups,
    "hdf5-flat": hdf5_flat,
    "npz": write_npz,
    "videos": videos,
}


def measure(name, count):
    """Processor seconds, and the most anonymous memory in MB that a sample every 5 ms saw."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        WRITERS[name](source, episodes(count))
        flags = ["--image", "top"] if name == "lerobot" else []
        command = [sys.executable, "-c", CHILD, source, Path(scratch, "out"), *flags]
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        child, peak = subprocess.Popen(command, cwd=ROOT, **pipes), 0
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.005)
        output = child.communicate()[0]
        if child.returncode:
            sys.exit(output)
        return float(output.splitlines()[-1]), peak / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(WRITERS))
    parser.add_argument("--episodes", type=int, default=50, metavar="N")
    arguments = parser.parse_args()
    for name in arguments.formats or WRITERS:
        (time_1, memory_1), (time_10, memory_10) = (
            measure(name, times * arguments.episodes) for times in (1, 10)
        )
        print(
            f"{name:<12} {time_1:.2f} s to {time_10:.2f} s ({time_10 / time_1:.1f}x), "
            f"{memory_1:.0f} MB to {memory_10:.0f} MB ({memory_10 / memory_1:.2f}x)",
            flush=True,
        )
