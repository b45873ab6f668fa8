"""How much disk a run will need."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from swm_ray.buckets.path import AnyPath
from swm_ray.log import notice
from swm_ray.storage.files import nearest_existing


def describe_disk(sizes: Mapping[str, int]) -> str:
    parts = ", ".join(f"{name} {_amount(size)}" for name, size in sizes.items())
    return f"{_amount(sum(sizes.values()))} ({parts}), plus weights and checkpoints"


def warn_if_disk_is_short(sizes: Mapping[str, int], folder: AnyPath) -> None:
    """A warning alone, because the cache may already hold much of it."""
    if not isinstance(folder, Path):
        return
    free = shutil.disk_usage(nearest_existing(folder)).free
    if sum(sizes.values()) > free:
        notice(f"warning: {folder} has {_amount(free)} free. The run needs {describe_disk(sizes)}")


def _amount(size: float) -> str:
    for unit in ("KB", "MB", "GB"):
        size /= 1000
        if size < 999.5:
            return f"{size:.3g} {unit}"
    return f"{size / 1000:,.1f} TB"
