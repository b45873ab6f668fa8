"""What one trial reserves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from swm_ray.cluster.resources import MOST_THREADS, Node, fitting
from swm_ray.config.run import RunConfig
from swm_ray.errors import InputError
from swm_ray.log import counted
from swm_ray.sweep.specs import TrialResources


class TrialSize(NamedTuple):
    cpus: int
    gpus: float
    memory_gb: float | None
    places: int  # trials that fit on the nodes at once

    def request(self) -> dict[str, float]:
        memory = (self.memory_gb or 0) * 10**9
        asked = {"CPU": self.cpus, "GPU": self.gpus, "memory": round(memory)}
        return {name: amount for name, amount in asked.items() if amount}


def trial_size(
    asked: TrialResources, configs: Sequence[RunConfig], nodes: Sequence[Node], at_once: int
) -> TrialSize:
    """By default a GPU if there is any, and an equal share of the CPUs among `at_once` trials."""
    runtimes = [config.runtime for config in configs]
    for key in runtimes[0].trainer_keys:
        if any((getattr(runtime, key) or 1) > 1 for runtime in runtimes):
            raise InputError(f"runtime.{key}: a sweep's trial trains on one worker. Leave it out")
    devices, has_gpu = {runtime.device for runtime in runtimes}, any(n.gpus for n in nodes)
    gpus = float(has_gpu and not devices <= {"cpu", "mps"}) if asked.gpus is None else asked.gpus
    if "cuda" in devices and not gpus:
        raise InputError("runtime.device is cuda, but a trial gets no GPU. Use 'auto' or 'cpu'")
    if "cpu" in devices and gpus:
        raise InputError(
            "runtime.device is cpu, so a trial would hold a GPU and not use it. Pass --gpus 0"
        )
    if 0 < gpus < 0.01:
        raise InputError(f"resources.gpus is {gpus:g}. Give 0, or a share from 0.01 to 1")

    def places(cpus: int) -> int:
        memory = asked.memory_gb
        return sum(
            int(min(fitting([node], cpus, gpus), node.memory_gb / memory if memory else math.inf))
            for node in nodes
        )

    least = max(getattr(one, key) or 1 for one in runtimes for key in one.cpu_keys)
    if (asked.cpus or math.inf) < least:
        keys = " or ".join(f"runtime.{key}" for key in runtimes[0].cpu_keys)
        raise InputError(f"{keys} is {least}, and resources.cpus only {asked.cpus}")
    cpus = asked.cpus or least
    if not places(cpus):
        memory = f" and {asked.memory_gb:g} GB" if asked.memory_gb else ""
        raise InputError(
            f"resources: a trial needs {counted(cpus, 'CPU')}, {counted(gpus, 'GPU')}{memory} on "
            "one node, and no node has that. Ask for less with --cpus or --gpus"
        )
    if not asked.cpus:
        wanted = min(at_once, places(cpus))
        cpus = max(n for n in range(cpus, max(cpus, MOST_THREADS) + 1) if places(n) >= wanted)
    return TrialSize(cpus, gpus, asked.memory_gb, places(cpus))
