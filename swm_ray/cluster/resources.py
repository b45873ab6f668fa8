"""How many workers a stage gets. A request that the nodes can never meet is refused."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from swm_ray.cluster.admission import Admission
from swm_ray.cluster.local import NO_NAME_SERVER, is_private, usable_cpus, waiting_settings
from swm_ray.config.common import MachineConfig, RuntimeConfig
from swm_ray.errors import InputError

NODE_LABEL = "ray.io/node-id"
MOST_THREADS = 8  # more do not speed up models of this size
_ASKED_CPUS, _ASKED_GPUS = 32, 4  # the most actors for which an autoscaler adds nodes by default


class Node(NamedTuple):
    cpus: int
    gpus: int
    memory_gb: float = math.inf
    live: bool = True  # otherwise an autoscaler may add it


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
    admission: Admission = Admission()
    mps: bool = False  # whether models run on Apple's GPU, which workers share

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
    admission: Admission = field(default_factory=Admission)

    def __post_init__(self) -> None:
        if not any(node.cpus for node in self.nodes):
            raise InputError(
                "The cluster has no CPUs, and no autoscaler that adds any. Start a worker node"
            )
        if self.runtime.device == "cuda" and not self.gpu:
            raise InputError("runtime.device is cuda, but there is no GPU. Use 'auto' or 'cpu'")
        most = self.places(1, self.gpu)
        for key in self.runtime.count_keys():
            if (asked := getattr(self.runtime, key) or 0) > most:
                raise InputError(
                    f"runtime.{key} is {asked}, but only {most} fit on the "
                    f"{'GPUs' if self.gpu else 'CPUs'} there are. Lower it"
                )

    @property
    def gpu(self) -> bool:
        return self.runtime.device in ("auto", "cuda") and self.places(1, gpu=True) > 0

    def actors(self, runs_model: bool) -> WorkerSpec:
        """One thread each, so that an actor's arithmetic is the same on any cluster."""
        gpu = runs_model and self.gpu
        unasked = max(self.places(1, gpu, live=True), _ASKED_GPUS if gpu else _ASKED_CPUS)
        return self.spec(self.runtime.workers or min(self.places(1, gpu), unasked), 1, gpu)

    def trainers(self) -> WorkerSpec:
        """One by default: on a GPU an update is too short to pay for summing over several."""
        assert isinstance(self.runtime, RuntimeConfig)
        count = self.runtime.train_workers or 1
        live = self.places(1, self.gpu, live=True) >= count  # then no larger node is asked for
        sizes = range(1, MOST_THREADS + 1)
        cpus = max(n for n in sizes if self.places(n, self.gpu, live) >= count)
        return self.spec(count, cpus, self.gpu)

    def spec(self, workers: int, cpus: int, gpu: bool) -> WorkerSpec:
        return WorkerSpec(
            workers, cpus, gpu, self.loan, self.admission, self.runtime.device == "mps"
        )

    def places(self, cpus: int, gpu: bool, live: bool = False) -> int:
        return fitting([node for node in self.nodes if node.live or not live], cpus, gpu)


def fitting(nodes: Sequence[Node], cpus: int, gpus: float) -> int:
    """How many workers of that size the nodes hold. `gpus` is at most 1."""
    return sum(
        min(node.cpus // max(cpus, 1), node.gpus * int(1 / gpus) if gpus else node.cpus)
        for node in nodes
    )


def this_machine() -> Node:
    """An upper bound on what a local Ray would find, known without starting it."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))
    cpus = usable_cpus()
    return Node(cpus, cpus if has_driver else 0)
