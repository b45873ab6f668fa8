"""Joining a Ray cluster or starting one, and checking that its nodes can do the work."""

import logging
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.admission import INSTALL, Admission, admitting
from swm_ray.cluster.local import joins_cluster, leave_ray, local_ray, prepare_environment
from swm_ray.cluster.resources import Node, Resources
from swm_ray.config.common import MachineConfig
from swm_ray.errors import InputError, RunError
from swm_ray.log import counted, notice
from swm_ray.version import __version__

_NODE_CHECK_SECONDS = 300


@contextmanager
def connect(
    runtime: MachineConfig, shared: Sequence[AnyPath] = (), read: Sequence[AnyPath] = ()
) -> Iterator[Resources]:
    """Use the Ray that is connected or that RAY_ADDRESS names, and else start a private one.

    Every node must be able to write in the `shared` folders, and to `read` those files.
    """
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    here = Path.cwd()
    with ExitStack() as stack:
        if not connected:
            handler = signal.getsignal(signal.SIGTERM)
            try:
                stack.enter_context(_joined() if joins_cluster() else local_ray())
            except SystemExit:  # how Ray's own handler answers SIGTERM while it connects
                raise KeyboardInterrupt from None
            finally:
                signal.signal(signal.SIGTERM, handler)
        from swm_ray.cluster.nodes import survey

        nodes = survey()
        live, offered = ([node for node in nodes if node.live == is_] for is_ in (True, False))
        more = f". Its autoscaler may add {described(offered)}" if offered else ""
        notice(f"Ray: {described(live)}{more}")
        resources = Resources(nodes, runtime)
        if len(nodes) > 1 or joins_cluster():
            resources = replace(resources, admission=stack.enter_context(admitting(shared, read)))
        compiles = resources.gpu and getattr(runtime, "compile", False)
        if len(live) > 1 or compiles:
            _check_nodes(resources.admission, compiles)
            # Once the driver joins, a second node on this machine unpacks a job's folder anew.
            os.chdir(here)
        yield resources


def described(nodes: Sequence[Node]) -> str:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    return f"{counted(len(nodes), 'node')}, {counted(cpus, 'CPU')}, {counted(gpus, 'GPU')}"


@contextmanager
def _joined() -> Iterator[None]:
    prepare_environment()
    import ray

    # A job's folder may hold this package, and may be missing for a moment after the driver joins.
    import swm_ray.cluster.pool  # noqa: F401

    try:
        ray.init(log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"RAY_ADDRESS: cannot join that cluster: {str(error).splitlines()[0]}\n"
            "Use `ray job submit`, or unset RAY_ADDRESS to run on this machine"
        ) from None
    try:
        yield
    finally:
        leave_ray()


def _check_nodes(admission: Admission, compiles: bool) -> None:
    import ray

    from swm_ray.cluster.nodes import alive, on_node
    from swm_ray.cluster.pool import explain_failure

    # A local function travels by value, so it also runs where the package is missing.
    def look(pickled: bytes) -> bool | None:
        import pickle

        try:
            return bool(pickle.loads(pickled).examine())
        except ImportError:
            return None

    nodes, deadline = alive(), time.monotonic() + _NODE_CHECK_SECONDS
    calls = [on_node(node, look, pickle.dumps(admission)) for node in nodes]
    for node, call in zip(nodes, calls, strict=True):
        name = f"node {node['NodeManagerHostname']}"
        try:
            has_compiler = ray.get(call, timeout=max(0, deadline - time.monotonic()))
        except ray.exceptions.RayTaskError as error:
            raise explain_failure(error) from None
        except ray.exceptions.RayError as error:
            if node["NodeID"] not in (one["NodeID"] for one in alive()):
                continue
            raise RunError(f"{name} did not answer the first check: {error}") from None
        if has_compiler is None:
            raise InputError(f"{name} lacks swm_ray {__version__}. {INSTALL}")
        if compiles and node["Resources"].get("GPU") and not has_compiler:
            notice(f"warning: {name} has no C compiler, so it will train uncompiled and slowly")
