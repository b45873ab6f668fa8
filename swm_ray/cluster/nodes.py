"""Which nodes there are or can be, and waiting for them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ray

from swm_ray.cluster.autoscaler import on_offer
from swm_ray.cluster.local import is_private
from swm_ray.cluster.resources import NODE_LABEL, Node, Resources, fitting
from swm_ray.errors import RunError
from swm_ray.log import counted, notice

LOOK_SECONDS = 2
_REMINDER_SECONDS = 45  # less than Ray Train waits for its workers
_HEAD = "node:__internal_head__"


def alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def survey() -> list[Node]:
    """The live nodes, and then those that an autoscaler may add."""
    held = [node["Resources"] for node in alive()]
    live = [
        Node(int(r.get("CPU", 0)), int(r.get("GPU", 0)), r.get("memory", 0) / 1e9) for r in held
    ]
    if is_private():
        return live
    workers = [node for node, has in zip(live, held, strict=True) if _HEAD not in has]
    return live + on_offer(workers, ray.get_runtime_context().gcs_address)


def on_node(node: dict[str, Any], function: Any, *arguments: Any) -> Any:
    """A reference to what the function gives there."""
    place = {NODE_LABEL: node["NodeID"]}
    task = ray.remote(function).options(num_cpus=0, label_selector=place, max_retries=0)
    return task.remote(*arguments)


class NodeWait:
    """Says why work stands still, and ends a wait for nodes that do not come."""

    def __init__(self, cpus: int, gpus: float, seconds: float, count: int = 1) -> None:
        """`count` workers of that size, for which room may be lacking so many `seconds`."""
        self._need, self._count, self._seconds = (cpus, gpus), count, seconds
        self._looked = self._moved = self._told = time.monotonic()
        self._lacking_since: float | None = None
        self._reason = ""

    def tick(self, stalled: bool) -> None:
        """Called often. `stalled` is whether the caller knows that nothing of it runs."""
        if (now := time.monotonic()) - self._looked < LOOK_SECONDS / 2:
            return None
        if not stalled or now - self._looked > _REMINDER_SECONDS:  # no tick comes while work flows
            self._moved = now
        if now - self._looked > _REMINDER_SECONDS:
            self._lacking_since = None
        nodes, self._looked = survey(), now
        wanted = f"{counted(self._count, 'worker')} with {counted(self._need[0], 'CPU')}"
        wanted += f" and {counted(self._need[1], 'GPU')}" if self._need[1] else ""
        if fitting([node for node in nodes if node.live], *self._need) >= self._count:
            self._lacking_since = None
            held = f"Waiting for the cluster to start {wanted}. Other jobs may hold its nodes"
            held += ", or a new node may not reach the run's bucket"
            return self._tell(held if now - self._moved > _REMINDER_SECONDS else "", now)
        self._lacking_since = self._lacking_since or now
        if now - self._lacking_since > self._seconds:
            raise RunError(
                f"no room for {wanted} came in runtime.node_seconds ({self._seconds:g}). "
                "Add nodes, or see what `ray status` says. The same command then goes on"
            )
        if fitting(nodes, *self._need) >= self._count:
            return self._tell(f"Waiting for the autoscaler to make room for {wanted}", now)
        return self._tell(f"Waiting for nodes with room for {wanted}. Too few are left", now)

    def _tell(self, reason: str, now: float) -> None:
        if reason and (reason != self._reason or now - self._told > _REMINDER_SECONDS):
            notice(reason)
            self._told = now
        self._reason = reason


def first_of(calls: list[Any], waits: Sequence[NodeWait], stalled: bool) -> Any:
    """The call that ends first."""
    while not (ready := ray.wait(calls, timeout=LOOK_SECONDS)[0]):
        for wait in waits:
            wait.tick(stalled)
    return ready[0]


def resurveyed(resources: Resources) -> Resources:
    """After nodes may have come or gone. A run that has had GPUs waits for them."""
    if resources.loan or is_private():
        return resources
    runtime, gpus = resources.runtime, int(resources.gpu)
    wait = NodeWait(1, gpus, runtime.node_seconds)
    while not (most := fitting(nodes := survey(), 1, gpus)):
        time.sleep(LOOK_SECONDS)
        wait.tick(stalled=True)
    fewer = {key: most for key in runtime.count_keys() if (getattr(runtime, key) or 0) > most}
    for key in fewer:
        notice(f"warning: nodes were lost, so runtime.{key} is now {most}")
    changes = {**fewer, "device": "cuda" if gpus else "cpu"}
    return replace(resources, nodes=nodes, runtime=runtime.model_copy(update=changes))
