"""Running a training loop under Ray Train, and following it from the driver."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.mailbox import ForwardReports, Mailbox
from swm_ray.cluster.nodes import NodeWait
from swm_ray.cluster.process_group import ProcessGroup
from swm_ray.cluster.ray_private import plain_trainer, why_no_start
from swm_ray.cluster.resources import NODE_LABEL, Resources, WorkerSpec
from swm_ray.cluster.train_backend import GroupConfig
from swm_ray.cluster.worker import Parcel, prepare_torch, restore_home
from swm_ray.config.common import RuntimeConfig
from swm_ray.errors import InputError, RunError
from swm_ray.log import notice, relayed
from swm_ray.progress import Progress
from swm_ray.storage.bundle import await_bundle, usable
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.files import writing
from swm_ray.storage.leftovers import driver_scratch, remove_leftovers
from swm_ray.storage.locks import Lock
from swm_ray.training.allocator import keep_freed_memory
from swm_ray.training.loop import Points, TrainingLoop
from swm_ray.training.objective import Workers
from swm_ray.training.task import TrainingTask

OnPoint = Callable[[int, dict[str, float]], None]


def train(
    task: TrainingTask[Any],
    folder: CheckpointDir,
    resources: Callable[[], Resources],
    on_point: OnPoint,
    check: Callable[[], None] | None = None,
) -> AnyPath:
    """Train to the task's budget from the newest checkpoint, and return the model's bundle."""
    export = folder.export(task.config.steps)
    with writing(folder.root), _exclusive(folder, task.name) as lock:
        for place in (folder.root, folder.checkpoint(0).parent):
            remove_leftovers(place)
        if usable(export):
            return export
        with Progress(task.name, task.config.steps, "updates") as progress, _mailbox() as mailbox:
            for step, point in _fit(task, folder, resources, check, mailbox):
                lock.confirm()
                if not point and step:
                    notice(f"{task.name}: resuming from update {step}")
                if point:
                    loss = point.get("train_loss")
                    progress.update(step, "" if loss is None else f"loss {loss:.4g}")
                    on_point(step, point)
        await_bundle(export)
    return export


@contextmanager
def _mailbox() -> Iterator[Any]:
    here = {NODE_LABEL: ray.get_runtime_context().get_node_id()}
    mailbox = ray.remote(Mailbox).options(num_cpus=0, label_selector=here).remote()
    try:
        yield mailbox
    finally:
        ray.kill(mailbox)  # Ray Train keeps a handle, so it would live as long as the command


def _fit(
    task: TrainingTask[Any],
    folder: CheckpointDir,
    resources: Callable[[], Resources],
    check: Callable[[], None] | None,
    mailbox: Any,
) -> Iterator[tuple[int, dict[str, float]]]:
    """Ray Train would wait for ever for a group that no longer fits, so it is sized anew."""
    waits, failed_starts = cache(NodeWait), 0  # a wait outlasts the starts that time out
    while True:
        runtime, shape = (now := resources()).runtime, now.trainers()
        assert isinstance(runtime, RuntimeConfig)
        work = _Work(TrainingLoop(task, folder, runtime), shape, mailbox, check)
        nodes = waits(shape.cpus, shape.gpu, runtime.node_seconds, shape.workers)
        try:
            with driver_scratch() as scratch:
                yield from _follow(_launch(work, scratch), work, nodes)
            return
        except TrainingFailedError as error:
            why = why_no_start(error)
            failed_starts += why == "lost"
            if not why or failed_starts > runtime.retries:
                raise RunError(f"training failed: {error}") from None
            if why == "lost":
                notice("A worker was lost as it started. Training starts again")


@dataclass(frozen=True)
class _Work:
    """What each worker does."""

    loop: TrainingLoop
    shape: WorkerSpec
    mailbox: Any
    check: Callable[[], None] | None  # may refuse a worker before it trains

    def __call__(self) -> None:
        if ray.get(self.mailbox.failure.remote()):  # Ray Train retries, but this would fail again
            return
        try:
            restore_home()
            self.shape.admission.require()
            if self.check:
                self.check()
            if not self.shape.gpu:
                keep_freed_memory()
            tiny = self.loop.task.is_tiny and not self.shape.gpu
            device = prepare_torch(self.shape._replace(cpus=1) if tiny else self.shape)
            with writing(self.loop.folder.root), relayed(self.mailbox.say.remote):
                self.loop.run(
                    device, ProcessGroup() if self.shape.workers > 1 else Workers(), _report
                )
        except (InputError, RunError, torch.OutOfMemoryError, OSError) as error:
            ray.get(self.mailbox.failure.remote(str(error)))
            raise


def _report(points: Points) -> None:
    step, newest = points[-1] if points else (0, {})
    ray.train.report({"step": step, **newest, "points": points})


@contextmanager
def _exclusive(folder: CheckpointDir, name: str) -> Iterator[Lock]:
    if not (lock := folder.lock()).acquire(0, outlast_dead=True):
        notice(f"{name}: another run is training the same model. Waiting for it")
        lock.acquire()
    try:
        yield lock
    finally:
        lock.release()


def _launch(work: _Work, scratch: Path) -> Future[Any]:
    """In the main thread, `fit` would turn Ctrl-C into an exit status of 0."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    loop, shape, parcel = work.loop, work.shape, Parcel(work)
    own = {"CPU": shape.cpus} | ({"GPU": 1} if shape.gpu else {})
    # One worker needs no process group, for which the controller would first import torch.
    grouped = partial(TorchTrainer, torch_config=GroupConfig())
    kind = grouped if shape.workers > 1 else plain_trainer()
    trainer = kind(
        lambda: parcel.open()(),
        scaling_config=ScalingConfig(
            num_workers=shape.workers,
            use_gpu=shape.gpu and not shape.loan,
            # Ray refuses a request for nothing at all.
            resources_per_worker={"CPU": 0, "memory": 1} if shape.loan else own,
            label_selector=shape.actor_options().get("label_selector"),
        ),
        run_config=RunConfig(
            name=f"swm-{loop.task.name}-{scratch.name.split('-')[1]}",
            storage_path=str(scratch),
            callbacks=[ForwardReports(work.mailbox)],
            failure_config=FailureConfig(
                max_failures=loop.runtime.retries, controller_failure_limit=0
            ),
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


def _follow(
    outcome: Future[Any], work: _Work, nodes: NodeWait
) -> Iterator[tuple[int, dict[str, float]]]:
    shape, running, stalled = work.shape, True, True
    while running:
        running = not wait([outcome], timeout=0.25).done
        points, notices = ray.get(work.mailbox.take.remote())
        for line in notices:
            notice(line)
        yield from points
        stalled = stalled and not points
        if running and not shape.loan:
            nodes.tick(stalled)
    if cause := ray.get(work.mailbox.failure.remote()):
        raise RunError(cause)
    outcome.result()
