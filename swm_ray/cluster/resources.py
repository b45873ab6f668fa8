"""How many workers a stage gets. A request that the nodes can never meet is refused."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from swm_ray.cluster.local import NO_NAME_SERVER, is_private, waiting_settings
from swm_ray.config.common import MachineConfig, RuntimeConfig
from swm_ray.errors import InputError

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


class WorkerSpec(NamedTuple):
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
        most = self.places(1, self.gpu)
        for key in ("workers", *self.runtime.trainer_keys):
            if (asked := getattr(self.runtime, key) or 0) > most:
                raise InputError(
                    f"runtime.{key} is {asked}, but only {most} fit on the "
                    f"{'GPUs' if self.gpu else 'CPUs'} there are. Lower it"
                )

    @property
    def gpu(self) -> bool:
        return self.runtime.device != "cpu" and self.places(1, gpu=True) > 0

    def actors(self, runs_model: bool) -> WorkerSpec:
        """One thread each, so that an actor's arithmetic is the same on any cluster."""
        gpu = runs_model and self.gpu
        return WorkerSpec(self.runtime.workers or self.places(1, gpu), 1, gpu, self.loan)

    def trainers(self, batch: int) -> WorkerSpec:
        assert isinstance(self.runtime, RuntimeConfig)
        count = self.runtime.train_workers or (min(self.places(1, True), batch) if self.gpu else 1)
        sizes = range(1, MOST_THREADS + 1)
        cpus = max(n for n in sizes if self.places(n, self.gpu) >= count)
        return WorkerSpec(count, cpus, self.gpu, self.loan)

    def places(self, cpus: int, gpu: bool) -> int:
        fits = (min(node.cpus // cpus, node.gpus if gpu else node.cpus) for node in self.nodes)
        return sum(fits)


def this_machine() -> Node:
    """An upper bound on what a local Ray would find, known without starting it."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))
    cpus = os.cpu_count() or 1
    return Node(cpus, cpus if has_driver else 0)
