"""Whether a job's outputs outlast its cluster."""

import socket
from pathlib import Path

import psutil

from swm_ray.buckets.path import AnyPath, as_path
from swm_ray.cluster.local import joins_cluster
from swm_ray.log import notice
from swm_ray.storage.locations import RUNS

_NETWORKED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "panfs", "weka", "fuse.")
_PASSING = ("overlay", "tmpfs")


def warn_if_it_dies_with_the_node(named: str | None, folder: AnyPath) -> None:
    """`named` is the user's --out. Whoever gives an absolute path on a disk has chosen that."""
    if not (joins_cluster() and isinstance(folder, Path)):
        return
    mounts = [one for one in psutil.disk_partitions(True) if folder.is_relative_to(one.mountpoint)]
    kind = max(reversed(mounts), key=lambda one: len(one.mountpoint)).fstype if mounts else ""
    chosen = named and as_path(named) == as_path(named).absolute()
    if kind in _PASSING or not (chosen or kind.startswith(_NETWORKED)):
        notice(
            f"warning: {folder} is on the disk of {socket.gethostname()}, and is lost if that node "
            f"or its cluster is deleted. Copy it first, or name a bucket with --out or {RUNS}"
        )
