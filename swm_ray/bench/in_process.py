"""SWM's own stages on one device, for GPU tests and timings on a machine that has no Ray."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

import torch

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.session import Session
from swm_ray.engine.context import Context
from swm_ray.engine.inputs import run_keys
from swm_ray.engine.keys import stage_named, stages_of
from swm_ray.engine.pipeline import advance
from swm_ray.engine.resume import claim
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.artifacts import Artifacts
from swm_ray.swm.model import WorldModel
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import load_world_model
from swm_ray.tracking.tracker import Recorder
from swm_ray.training.loop import TrainingLoop
from swm_ray.training.objective import Workers
from swm_ray.training.task import TrainingTask

if TYPE_CHECKING:
    from swm_ray.cluster.pool import Job

_COLLECTORS = 8


class InProcessRun:
    """Runs under the same `root` share its cache."""

    def __init__(self, config: SwmConfig, root: Path, device: torch.device) -> None:
        self.config, self.root, self.run = config, root, RunFolder(Path(mkdtemp(dir=root)))
        self.session = _OwnProcess(config, device)
        keys, cache = run_keys(self.run, config, {}), root / "cache"
        self._context = Context(self.run, config, keys, {}, cache, self.session, _Unrecorded())

    def with_dynamics(self, **settings: Any) -> "InProcessRun":
        dynamics = self.config.dynamics.model_copy(update=settings)
        config = self.config.model_copy(update={"dynamics": dynamics})
        return InProcessRun(config, self.root, self.session.device)

    def through(self, last: str) -> Artifacts:
        with claim(self.run, self.config):
            for name in stages_of(self.config, last):
                advance(self._context, stage_named(self.config, name))
        return self._context.once(Artifacts)

    def train(self, task: TrainingTask[Any]) -> AnyPath:
        """From the start, whatever the cache holds."""
        return self.session.train(task, CheckpointDir(Path(mkdtemp(dir=self.root))))

    def world_model(self, device: torch.device) -> WorldModel:
        self.through("dynamics")
        return load_world_model(self.run, self.config, device)


class _OwnProcess(Session):
    def __init__(self, config: SwmConfig, device: torch.device) -> None:
        super().__init__(config.runtime, [])
        self.settings, self.device = config.runtime, device
        self.shape = WorkerSpec(1, 1, gpu=device.type == "cuda")

    def work(
        self,
        label: str,
        job: "Job",
        missing: Sequence[int],
        total: int,
        unit: str = "shards",
        runs_model: bool = True,
        note: Callable[[int], str] = str,
    ) -> None:
        if runs_model:
            do = job.prepare(self.shape)
            for item in missing:
                do(item)
                note(item)
        else:
            with ProcessPoolExecutor(min(_COLLECTORS, len(missing))) as pool:
                list(pool.map(partial(_without_model, job), missing))

    def train(self, task: TrainingTask[Any], folder: CheckpointDir, *_: Any, **__: Any) -> AnyPath:
        TrainingLoop(task, folder, self.settings).run(self.device, Workers(), lambda points: None)
        return folder.export(task.config.steps)


def _without_model(job: "Job", item: int) -> None:
    job.prepare(WorkerSpec(1, 1, gpu=False))(item)


class _Unrecorded(Recorder):
    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        pass
