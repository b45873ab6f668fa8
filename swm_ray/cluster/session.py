"""One command's use of Ray. Nothing starts until some work is missing."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.connect import connect
from swm_ray.cluster.local import is_private
from swm_ray.cluster.resources import Loan, Resources
from swm_ray.config.common import MachineConfig
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.progress import Progress
from swm_ray.storage.leftovers import driver_scratch

if TYPE_CHECKING:
    from swm_ray.cluster.pool import ActorPool, Job
    from swm_ray.cluster.train import OnPoint
    from swm_ray.storage.checkpoints import CheckpointDir
    from swm_ray.training.task import TrainingTask


class Session(ExitStack):
    def __init__(
        self,
        runtime: MachineConfig,
        shared: Sequence[AnyPath],
        lent: Resources | None = None,
        read: Sequence[AnyPath] = (),
    ) -> None:
        super().__init__()
        self.runtime, self.shared, self.lent, self.read = runtime, shared, lent, read
        self._resources = lent

    def resources(self) -> Resources:
        """As they are now."""
        if self._resources is None:
            self._resources = self.enter_context(connect(self.runtime, self.shared, self.read))
            return self._resources
        from swm_ray.cluster.nodes import resurveyed

        return resurveyed(self._resources)

    @cached_property
    def watch(self) -> EnvTimeout:
        scratch = self.enter_context(driver_scratch())
        return EnvTimeout(self.runtime.env_seconds, scratch / "overdue.txt")

    def work(
        self,
        label: str,
        job: "Job",
        missing: Sequence[int],
        total: int,
        unit: str = "shards",
        runs_model: bool = True,
        note: Callable[[int], str] = lambda item: "",
    ) -> None:
        """Have actors do a job's missing items."""
        if not missing:
            return
        shape, before = self.resources().actors(runs_model), total - len(missing)
        with Progress(label, total, unit, before) as progress:
            for done, item in enumerate(self._pool.run(job, missing, shape), before + 1):
                progress.update(done, note(item))

    def train(
        self,
        task: "TrainingTask[Any]",
        folder: "CheckpointDir",
        on_point: "OnPoint",
        check: Callable[[], None] | None = None,
    ) -> AnyPath:
        self.resources()  # Ray reads its settings when it is first imported
        from swm_ray.cluster.train import train

        return train(task, folder, self._make_room, on_point, check)

    def _make_room(self) -> Resources:
        """Idle actors that hold just the trainers' CPUs lend them, and need not start again.

        On a shared cluster they go: a run that is waited for may itself be waiting for CPUs.
        """
        import ray

        trainers = (resources := self.resources()).trainers()
        alone = is_private() and len(resources.nodes) == 1 and not self.lent
        if alone and not trainers.gpu and self._pool.cpus == trainers.workers * trainers.cpus:
            return replace(resources, loan=Loan(ray.get_runtime_context().get_node_id(), ""))
        self._pool.release()
        return resources

    @cached_property
    def _pool(self) -> "ActorPool":
        from swm_ray.cluster.pool import ActorPool

        pool = ActorPool(self.runtime.retries, self.watch, self.runtime.node_seconds)
        self.callback(pool.release)
        return pool
