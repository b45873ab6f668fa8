"""Jobs whose results are safe to share among runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.config.run import RunConfig
from swm_ray.data.shards import Store
from swm_ray.envs.sources import Sources, require_same_copy
from swm_ray.storage.bundle import has_bundle
from swm_ray.storage.leases import LeaseLostError
from swm_ray.storage.leftovers import remove_leftovers
from swm_ray.storage.locks import Lock

if TYPE_CHECKING:
    from swm_ray.cluster.pool import Job

_PATIENCE_SECONDS = 1


@dataclass(frozen=True)
class Shared:
    """A shard that another run is making is put off, and taken over if that run dies."""

    job: "Job"
    store: Store

    def prepare(self, shape: WorkerSpec) -> Callable[[int], bool]:
        prepared = cache(lambda: self.job.prepare(shape))
        put_off: set[int] = set()

        def make(shard: int) -> bool:
            path = self.store.path(shard)
            if has_bundle(path):
                return True
            work, lock = prepared(), Lock(self.store.root / ".locks" / path.name, guarded=path)
            again = shard in put_off  # a dead run's lease ends only while it is watched
            if not lock.acquire(_PATIENCE_SECONDS * again, outlast_dead=again):
                put_off.add(shard)
                return False
            try:
                if not has_bundle(path):
                    remove_leftovers(path.parent, path.name)
                    work(shard)
            except LeaseLostError:
                return False
            finally:
                lock.release()
            return True

        return make


@dataclass(frozen=True)
class OnSameCopy:
    """The job, on workers whose copies of the user's files are the driver's."""

    job: "Job"
    config: RunConfig
    sources: Sources

    def prepare(self, shape: WorkerSpec) -> Callable[[int], bool | None]:
        require_same_copy(self.config, self.sources)
        return self.job.prepare(shape)
