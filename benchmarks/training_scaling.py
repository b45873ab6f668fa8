"""Time and peak private memory of importing and training at N and 10 N episodes. Linux only.

python benchmarks/training_scaling.py [--episodes N]

Updates and evaluation episodes grow with the data. Memory is that of the driver, Ray and all its
workers together, and of the largest of them.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from import_scaling import episodes, write_npz


def private_megabytes(pid):
    """Of a process and all its descendants."""
    sizes = []
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        sizes += [int(size) / 1024 for size in re.findall(r"RssAnon:\s*(\d+)", status)]
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    sizes += private_megabytes(child)
    return sizes


def measure(count):
    with tempfile.TemporaryDirectory() as scratch:
        source, data, run = (Path(scratch, name) for name in ("source", "data", "run"))
        write_npz(source, episodes(count))
        budgets = [f"sae.steps={count}", f"dynamics.steps={count}", f"eval.episodes={count // 10}"]
        commands = (
            ["dataset", "import", source, "--out", data],
            ["train", "--data", data, "--preset", "smoke", "--out", run, *budgets],
        )
        began, total, largest = time.monotonic(), 0, 0
        for words in commands:
            child = subprocess.Popen([sys.executable, "-m", "swm_ray", *words], stdout=sys.stderr)
            while child.poll() is None:
                sizes = private_megabytes(child.pid)
                total, largest = max(total, sum(sizes)), max([largest, *sizes])
                time.sleep(0.2)
            if child.returncode:
                sys.exit(child.returncode)
        stages = json.loads((run / "results.json").read_text())["seconds"]
        return {
            "seconds": time.monotonic() - began,
            "seconds encoding": stages["encode"],
            "MB in all": total,
            "MB in the largest process": largest,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=60, metavar="N")
    count = parser.parse_args().episodes
    small, large = measure(count), measure(10 * count)
    for name, value in small.items():
        print(f"{name:<26} {value:.0f} to {large[name]:.0f} ({large[name] / value:.2f}x)")
