"""Joining a Ray cluster or starting one, and checking that its nodes can do the work."""

import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from swm_ray.cluster.local import joins_cluster, local_ray, prepare_environment
from swm_ray.cluster.resources import NODE_LABEL, Node, Resources
from swm_ray.config.common import MachineConfig
from swm_ray.errors import InputError, RunError
from swm_ray.log import counted, notice
from swm_ray.version import __version__

_NODE_CHECK_SECONDS = 300


@contextmanager
def connect(runtime: MachineConfig, shared: Sequence[Path] = ()) -> Iterator[Resources]:
    """Use the Ray that is connected or that RAY_ADDRESS names, and else start a private one."""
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
        import ray

        nodes = [node for node in ray.nodes() if node["Alive"]]
        sizes = [
            Node(int(has.get("CPU", 0)), int(has.get("GPU", 0)), has.get("memory", 0) / 10**9)
            for has in (node["Resources"] for node in nodes)
        ]
        cpus, gpus, _ = map(sum, zip(*sizes, strict=True))
        notice(
            f"Ray: {counted(len(nodes), 'node')}, {counted(cpus, 'CPU')}, {counted(gpus, 'GPU')}"
        )
        resources = Resources(sizes, runtime)
        if len(nodes) > 1:
            _check_nodes(nodes, shared)
            # Once the driver joins, a second node on this machine unpacks a job's folder anew.
            os.chdir(here)
        yield resources


@contextmanager
def _joined() -> Iterator[None]:
    prepare_environment()
    import ray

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
        ray.shutdown()


def _check_nodes(nodes: list[dict[str, Any]], folders: Sequence[Path]) -> None:
    """Every node must have this release, and must see a file that the driver has just written."""
    import ray

    # A local function travels by value, so it also runs where the package is missing.
    def look(paths: list[str]) -> tuple[str | None, list[str]]:
        import os

        try:
            from swm_ray import __version__ as version
        except ImportError:
            return None, []
        return version, [path for path in paths if not os.path.exists(path)]

    markers = [folder / f".partial-{secrets.token_hex(6)}-probe" for folder in folders]
    try:
        for marker in markers:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        calls = [
            ray.remote(look)
            .options(num_cpus=0, label_selector={NODE_LABEL: node["NodeID"]})
            .remote(list(map(str, markers)))
            for node in nodes
        ]
        answers = ray.get(calls, timeout=_NODE_CHECK_SECONDS)
    except ray.exceptions.RayError as error:
        raise RunError(f"a node did not answer the first check: {error}") from None
    finally:
        for marker in markers:
            marker.unlink(missing_ok=True)
    for node, (version, unseen) in zip(nodes, answers, strict=True):
        name = node["NodeManagerHostname"]
        if version != __version__:
            raise InputError(
                f"node {name} has swm_ray {version or 'missing'}, and the driver {__version__}. "
                "Install it on every node, or submit with --working-dir"
            )
        if unseen:
            raise InputError(
                f"node {name} cannot see {Path(unseen[0]).parent}. "
                "Put --out and runtime.cache on storage that every node mounts at that path"
            )
