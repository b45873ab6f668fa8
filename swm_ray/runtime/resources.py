"""How many workers a stage gets. A request that the nodes can never meet is refused."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from swm_ray.config.common import MachineConfig, RuntimeConfig
from swm_ray.config.dreamer import DreamerRuntimeConfig
from swm_ray.errors import InputError
from swm_ray.runtime.local import NO_NAME_SERVER, is_private, waiting_settings

NODE_LABEL = "ray.io/node-id"
MOST_THREADS = 8  # more do not speed up models of this size


class Node(NamedTuple):
    cpus: int
    gpus: int
    memory_gb: float = math.inf


class Loan(NamedTuple):
    """Resources that a sweep's trial or idle actors hold. Workers use them, and ask for none."""

    node: str
    devices: str  # the trial's CUDA_VISIBLE_DEVICES


class Shape(NamedTuple):
    """A number of workers, and what each holds."""

    workers: int
    cpus: int
    gpu: bool
    loan: Loan | None = None

    def actor_options(self) -> dict[str, Any]:
        if self.loan:
            return {"num_cpus": 0, "label_selector": {NODE_LABEL: self.loan.node}}
        return {"num_cpus": self.cpus, "num_gpus": int(self.gpu)}

    def runtime_env(self, process_group: bool = False) -> dict[str, Any] | None:
        """Variables that libraries read once, as they load, so a worker must start with them."""
        if not is_private():
            variables = waiting_settings()
        else:  # its workers inherit the rest
            variables = dict(NO_NAME_SERVER) if process_group else {}
        if self.loan and self.gpu:
            variables["CUDA_VISIBLE_DEVICES"] = self.loan.devices
            variables["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"  # or Ray may empty that list
        return {"env_vars": variables} if variables else None


class DreamerShape(NamedTuple):
    learner: Shape
    runner_cpus: float

    @property
    def own(self) -> Shape:
        """Of the actor that holds the algorithm. A single learner lives inside it."""
        return self.learner if self.learner.workers == 1 else Shape(1, 0, gpu=False)


@dataclass(frozen=True)
class Resources:
    nodes: Sequence[Node]
    runtime: MachineConfig
    loan: Loan | None = None

    def __post_init__(self) -> None:
        if not any(node.cpus for node in self.nodes):
            raise InputError("The cluster has no CPUs. Keep at least one worker node running")
        if self.runtime.device == "cuda" and not self.gpu:
            raise InputError("runtime.device is cuda, but there is no GPU. Use 'auto' or 'cpu'")
        most = self._places(1, self.gpu)
        for key in ("workers", "train_workers", "learners"):
            if (asked := getattr(self.runtime, key, 0) or 0) > most:
                raise InputError(
                    f"runtime.{key} is {asked}, but only {most} fit on the "
                    f"{'GPUs' if self.gpu else 'CPUs'} there are. Lower it"
                )
        if isinstance(self.runtime, DreamerRuntimeConfig):
            self.dreamer()

    @property
    def gpu(self) -> bool:
        return self.runtime.device != "cpu" and self._places(1, gpu=True) > 0

    def actors(self, runs_model: bool) -> Shape:
        """One thread each, so that an actor's arithmetic is the same on any cluster."""
        gpu = runs_model and self.gpu
        return Shape(self.runtime.workers or self._places(1, gpu), 1, gpu, self.loan)

    def trainers(self, batch: int) -> Shape:
        assert isinstance(self.runtime, RuntimeConfig)
        count = self.runtime.train_workers or (min(self._places(1, True), batch) if self.gpu else 1)
        sizes = range(1, MOST_THREADS + 1)
        cpus = max(n for n in sizes if self._places(n, self.gpu) >= count)
        return Shape(count, cpus, self.gpu, self.loan)

    def dreamer(self) -> DreamerShape:
        """Runners and learners take turns, so runners share CPUs where there are too few."""
        runtime, total = self.runtime, self._places(1, gpu=False)
        assert isinstance(runtime, DreamerRuntimeConfig)
        most = max(1, min(MOST_THREADS, (total - runtime.env_runners) // runtime.learners))
        wanted = [runtime.threads] if runtime.threads else range(most, 0, -1)
        threads = next((n for n in wanted if self._places(n, self.gpu) >= runtime.learners), None)
        if threads is None:
            raise InputError(
                f"runtime.threads is {runtime.threads}, but the nodes cannot give that many CPUs "
                "to each learner. Lower it, or leave it null"
            )
        free = 0 if self.loan else total - threads * runtime.learners
        share = 100 // math.ceil(max(1, runtime.env_runners) / free) / 100 if free else 0
        return DreamerShape(Shape(runtime.learners, threads, self.gpu, self.loan), share)

    def _places(self, cpus: int, gpu: bool) -> int:
        fits = (min(node.cpus // cpus, node.gpus if gpu else node.cpus) for node in self.nodes)
        return sum(fits)


def this_machine() -> Node:
    """An upper bound on what a local Ray would find, known without starting it."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))
    cpus = os.cpu_count() or 1
    return Node(cpus, cpus if has_driver else 0)
