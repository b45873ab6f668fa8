"""Running a training loop under Ray Train, and following it from the driver."""

import json
import logging
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
from ray import cloudpickle
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from swm_ray.config.common import RuntimeConfig
from swm_ray.data.bundle import usable
from swm_ray.data.files import temporary_name, writing
from swm_ray.data.leftovers import remove_leftovers
from swm_ray.errors import RunError
from swm_ray.log import notice
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.progress import Progress
from swm_ray.runtime.resources import Resources
from swm_ray.runtime.training.backend import GroupConfig
from swm_ray.runtime.training.loop import FAILURE, JOURNAL, TrainingLoop
from swm_ray.runtime.training.task import TrainingTask
from swm_ray.runtime.worker import run_pickled

OnPoint = Callable[[int, dict[str, float]], None]


def train(
    task: TrainingTask[Any], lineage: Lineage, resources: Resources, on_point: OnPoint
) -> Path:
    """Train to the task's budget from the newest checkpoint, and return the model's bundle."""
    export = lineage.export(task.config.steps)
    with writing(lineage.root), _exclusive(lineage, task.name):
        for folder in (lineage.root, lineage.checkpoint(0).parent):
            remove_leftovers(folder)
        if usable(export):
            return export
        scratch = temporary_name(lineage.root / "train")
        scratch.mkdir()
        shape = resources.trainers(task.smallest_batch)
        assert isinstance(resources.runtime, RuntimeConfig)
        loop = TrainingLoop(task, lineage, resources.runtime, shape, scratch)
        try:
            with Progress(task.name, task.config.steps, "updates") as progress:
                for step, point in _follow(_launch(loop), scratch):
                    if not point and step:
                        notice(f"{task.name}: resuming from update {step}")
                    if point:
                        progress.update(step, f"loss {point['train_loss']:.4g}")
                        on_point(step, point)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return export


@contextmanager
def _exclusive(lineage: Lineage, name: str) -> Iterator[None]:
    lineage.root.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(lineage.lock)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        notice(f"{name}: another run is training the same model. Waiting for it")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _launch(loop: TrainingLoop) -> Future[Any]:
    """In the main thread, `fit` would turn Ctrl-C into an exit status of 0."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    shape = loop.shape
    own = {"CPU": shape.cpus} | ({"GPU": 1} if shape.gpu else {})
    # One worker needs no process group, for which the controller would first import torch.
    grouped = partial(TorchTrainer, torch_config=GroupConfig())
    kind = grouped if shape.workers > 1 else DataParallelTrainer
    work = cloudpickle.dumps(loop.run)
    trainer = kind(
        lambda: run_pickled(work),
        scaling_config=ScalingConfig(
            num_workers=shape.workers,
            use_gpu=shape.gpu and not shape.loan,
            # Ray refuses a request for nothing at all.
            resources_per_worker={"CPU": 0, "memory": 1} if shape.loan else own,
            label_selector=shape.actor_options().get("label_selector"),
        ),
        run_config=RunConfig(
            name=f"swm-{loop.task.name}-{loop.scratch.name.split('-')[1]}",
            storage_path=str(loop.scratch),
            failure_config=FailureConfig(max_failures=loop.runtime.retries),
            worker_runtime_env=shape.runtime_env(process_group=shape.workers > 1),
        ),
    )
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=fit, daemon=True).start()
    return outcome


def _follow(outcome: Future[Any], scratch: Path) -> Iterator[tuple[int, dict[str, float]]]:
    position, running = 0, True
    while running:
        running = not wait([outcome], timeout=0.25).done
        with suppress(FileNotFoundError), (scratch / JOURNAL).open("rb") as journal:
            journal.seek(position)
            for line in journal:
                if line.endswith(b"\n"):
                    position += len(line)
                    yield json.loads(line)
    if (scratch / FAILURE).exists():
        raise RunError((scratch / FAILURE).read_text())
    try:
        outcome.result()
    except TrainingFailedError as error:
        raise RunError(f"training failed: {error}") from None
