"""Each node's copies of files from buckets, up to a limit. A copy is named by its hash."""

import atexit
import math
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import filelock

from swm_ray.errors import InputError
from swm_ray.storage.files import temporary_name, writing
from swm_ray.storage.leftovers import scratch_folder

FOLDER, GIGABYTES = "SWM_RAY_NODE_CACHE", "SWM_RAY_NODE_CACHE_GB"


def node_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swm_ray", "node")
    return Path(os.environ.get(FOLDER) or usual).expanduser().absolute()


def limit() -> int:
    """In bytes. By default it leaves as much of the disk free as it takes."""
    if given := os.environ.get(GIGABYTES):
        with suppress(ValueError):
            if 0 < float(given) < math.inf:
                return round(float(given) * 10**9)
        raise InputError(f"{GIGABYTES} is '{given}'. Give a number of gigabytes, such as 200")
    return (shutil.disk_usage(_copies()).free + sum(size for _, size, _ in _held())) // 2


def copy_of(sha256: str, size: int, make: Callable[[Path], object]) -> Path:
    """`make` writes the file if the node lacks it. Open it at once, since others may evict it."""
    path = _copies() / sha256
    with suppress(FileNotFoundError):
        if path.stat().st_size == size:
            os.utime(path)
            return path
    partial = temporary_name(own_scratch() / "copy")
    try:
        with writing(path.parent):
            make(partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            with filelock.FileLock(node_folder() / ".lock"):
                _evict(limit() - size)
                partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def own_scratch() -> Path:
    """A folder on this node that lasts as long as the process."""
    return _scratch(node_folder(), os.getpid())


@cache
def _scratch(root: Path, process: int) -> Path:
    stack = ExitStack()
    with filelock.FileLock(root / ".lock"):
        folder = stack.enter_context(scratch_folder(root / "scratch"))
    atexit.register(lambda: stack.close() if os.getpid() == process else None)
    return folder


def _copies() -> Path:
    try:
        (folder := node_folder() / "copies").mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{FOLDER}: cannot write to {error.filename}: {error.strerror}") from None
    return folder


def _held() -> list[tuple[int, int, str]]:
    """The last use, size and path of each copy."""
    found = []
    for entry in os.scandir(_copies()):
        with suppress(FileNotFoundError):
            found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    return found


def _evict(room: int) -> None:
    held = sorted(_held(), reverse=True)
    total = sum(size for _, size, _ in held)
    while held and total > room:
        _, size, path = held.pop()
        os.unlink(path)
        total -= size
