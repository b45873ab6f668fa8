"""Several runs that fill one store at once split its shards among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import filelock

from swm_ray.data.leftovers import remove_leftovers
from swm_ray.data.shards import Store
from swm_ray.runtime.resources import Shape

if TYPE_CHECKING:
    from swm_ray.runtime.pool import Job

_PATIENCE_SECONDS = 1


@dataclass(frozen=True)
class Shared:
    """A shard that another run is making is put off, and taken over if that run dies."""

    job: "Job"
    store: Store

    def prepare(self, shape: Shape) -> Callable[[int], bool]:
        prepared = cache(lambda: self.job.prepare(shape))
        put_off: set[int] = set()

        def make(shard: int) -> bool:
            path = self.store.path(shard)
            if path.exists():
                return True
            work, lock = prepared(), filelock.FileLock(self.store.root / ".locks" / path.name)
            try:
                lock.acquire(timeout=_PATIENCE_SECONDS if shard in put_off else 0)
            except filelock.Timeout:
                put_off.add(shard)
                return False
            try:
                if not path.exists():
                    remove_leftovers(path.parent, path.name)
                    work(shard)
            finally:
                lock.release()
            return True

        return make
