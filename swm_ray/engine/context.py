"""What a stage is given: its run, and the means to have workers fill the cache."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.session import Session
from swm_ray.data.shards import Store
from swm_ray.engine.init import is_frozen, starting_weights
from swm_ray.engine.inputs import stage_sources
from swm_ray.engine.keys import StageKeys
from swm_ray.engine.sharing import OnSameCopy, Shared
from swm_ray.envs.sources import Sources, require_same_copy
from swm_ray.log import notice
from swm_ray.storage.bundle import await_bundle, copy_bundle, read_bundle, usable
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import Recorder

if TYPE_CHECKING:
    from swm_ray.cluster.pool import Job
    from swm_ray.training.task import TrainingTask

Made = TypeVar("Made")


@dataclass
class Context:
    """Where a `stage` is named, workers check their copies of the user's files that it reads."""

    run: RunFolder
    config: Any
    keys: StageKeys
    sources: Sources
    cache: AnyPath
    session: Session
    tracker: Recorder
    _made: dict[Any, Any] = field(default_factory=dict)

    def once(self, make: Callable[["Context"], Made]) -> Made:
        """What several stages share, such as a store that is checked when it is opened."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    def work(
        self, label: str, job: "Job", missing: Sequence[int], total: int, unit: str, **more: Any
    ) -> None:
        """Have actors do the missing items of a job that may run any of the user's code."""
        checked = OnSameCopy(job, self.config, self.sources)
        self.session.work(label, checked, missing, total, unit, **more)

    def fill(
        self, stage: str, store: Store, job: "Job", label: str = "", runs_model: bool = True
    ) -> None:
        """Have actors make the shards that the cache lacks. Runs that need them share the work."""
        if missing := store.missing():
            job = OnSameCopy(job, self.config, stage_sources(self.config, stage, self.sources))
            total = len(store.spans)
            self.session.work(
                label or stage, Shared(job, store), missing, total, "shards", runs_model
            )
            for shard in missing:
                await_bundle(store.path(shard))
        elif label or stage not in self.run.finished:
            notice(f"{label or stage:<9} taken from the cache")

    def train(
        self,
        stage: str,
        task: Callable[[], "TrainingTask[Any]"],
        key: str | None = None,
        start: AnyPath | None = None,
    ) -> dict[str, Any]:
        """Train under Ray Train, unless the cache has the model, and add it to the run's weights.

        The stage's section holds the training's settings. It begins with the weights `start`, or
        else with those of `--init`. Returns the weights' manifest.
        """
        folder = CheckpointDir(self.cache / stage / (key or self.keys.lineage(stage)))
        export = folder.export(getattr(self.config, stage).steps)
        start = start or starting_weights(self.run, stage)
        if start and is_frozen(self.run, self.config, stage):
            notice(f"{stage:<9} frozen")
            export = start
        elif usable(export):
            notice(f"{stage:<9} taken from the cache")
        else:
            own = stage_sources(self.config, stage, self.sources)
            check = partial(require_same_copy, self.config, own)
            work = task()
            work.precision, work.start = self.config.precision, start
            self.session.train(work, folder, partial(self.tracker.log_point, stage), check)
        copy_bundle(export, self.run.weights(stage))
        return read_bundle(self.run.weights(stage))


def device_fact(outputs: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The devices that workers noted in a stage's outputs. Those of release 0.1.0 name none."""
    names = sorted({facts["device"] for facts in outputs if "device" in facts})
    return {"device": ", ".join(names)} if names else {}
