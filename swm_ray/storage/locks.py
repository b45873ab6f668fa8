"""One holder at a time, on a disk or in a bucket."""

import math
from pathlib import Path

import filelock

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.storage.leases import Lease


class Lock:
    """The system frees a file's lock when its process ends. A dead process's lease runs out."""

    def __init__(self, path: AnyPath, guarded: AnyPath | None = None) -> None:
        self._held: filelock.BaseFileLock | Lease
        if isinstance(path, Path):
            self._held = filelock.FileLock(path)
        else:
            self._held = Lease(path, guarded if isinstance(guarded, BucketPath) else None)

    def acquire(self, seconds: float = math.inf, outlast_dead: bool = False) -> bool:
        if isinstance(self._held, Lease):
            return self._held.acquire(seconds, outlast_dead)
        try:
            self._held.acquire(timeout=-1 if seconds == math.inf else seconds)
        except filelock.Timeout:
            return False
        return True

    def confirm(self) -> None:
        """For a holder whose workers do the writing: fail if the lease has been lost."""
        if isinstance(self._held, Lease):
            self._held.confirm()

    def release(self) -> None:
        self._held.release()
