"""The nodes that an autoscaler may add. Ray has no call for that, so its own settings are read."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from swm_ray.cluster import ray_private
from swm_ray.cluster.resources import Node
from swm_ray.config.yaml_text import read_yaml

_MOST_NODES = 1024  # of one type. KubeRay's default limit is two billion
_CONFIG = "--autoscaling-config="


def on_offer(live: Sequence[Node], address: str) -> list[Node]:
    """Beyond the live workers. `address` is that of the cluster's control service."""
    config, offered = _settings(address), list[Node]()
    running, room = [node[:2] for node in live], config.get("max_workers", 2) - len(live)
    for name, kind in config.get("available_node_types", {}).items():
        has = kind.get("resources") or {}
        memory = has.get("memory", 0) / 10**9 or Node(0, 0).memory_gb
        node = Node(int(has.get("CPU", 0)), int(has.get("GPU", 0)), memory, live=False)
        usual = 0 if name == config.get("head_node_type") else _MOST_NODES
        spare = kind.get("max_workers", usual) - running.count(node[:2])
        offered += [node] * min(spare, room, _MOST_NODES)
    return offered


@cache
def _settings(address: str) -> dict[str, Any]:
    """Of `ray up`'s autoscaler, which runs on the head beside a job, or of KubeRay's."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or ()
        if f"--gcs-address={address}" in words:
            for word in (word for word in words if word.startswith(_CONFIG)):
                file = word.removeprefix(_CONFIG)
                if file.startswith("~"):  # a job's HOME may be another
                    file = process.environ().get("HOME", "~") + file[1:]
                return read_yaml(Path(file).expanduser())
    name, namespace = (os.environ.get(f"RAY_CLUSTER_{part}") for part in ("NAME", "NAMESPACE"))
    return ray_private.kuberay_autoscaling(name, namespace) if name and namespace else {}
