"""The loop that every Ray Train worker runs."""

import json
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from swm_ray.allocator import keep_freed_memory
from swm_ray.config.common import RuntimeConfig
from swm_ray.data.bundle import usable
from swm_ray.data.files import write_bytes, writing
from swm_ray.errors import InputError, RunError
from swm_ray.objective import Workers, all_finite
from swm_ray.precision import weights_device
from swm_ray.runtime.lineage import Curves, Lineage
from swm_ray.runtime.process_group import ProcessGroup
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.training.learner import Learner
from swm_ray.runtime.training.task import TrainingTask
from swm_ray.runtime.worker import prepare_torch, restore_home
from swm_ray.weights import save_model

JOURNAL = "journal.jsonl"
FAILURE = "failure.txt"


@dataclass(frozen=True)
class TrainingLoop:
    task: TrainingTask[Any]
    lineage: Lineage
    runtime: RuntimeConfig
    shape: Shape
    scratch: Path  # where the first worker tells the driver of progress, and any of a failure

    def run(self) -> None:
        if (self.scratch / FAILURE).exists():  # Ray Train retries, but this would fail again
            return
        try:
            with writing(self.lineage.root):
                self._train()
        except (InputError, RunError, torch.OutOfMemoryError, OSError) as error:
            # The driver finds the cause in Ray's error too, if the disk has no room for this.
            with suppress(RunError):
                write_bytes(self.scratch / FAILURE, str(error).encode())
            raise

    def _train(self) -> None:
        restore_home()
        device, config = prepare_torch(self.shape), self.task.config
        workers = ProcessGroup() if self.shape.workers > 1 else Workers()
        if not self.shape.gpu:
            keep_freed_memory()
        learner = Learner(self.task, workers, device, self.runtime.compile and self.shape.gpu)
        leads = workers.rank == 0
        curves: Curves = {}
        start = self._agree(workers, device, self._newest_checkpoint() if leads else 0)
        recent: list[torch.Tensor] = []  # the metrics since the curves' last point
        alone = workers.count == 1  # otherwise the first worker knows its own part of them alone
        if start:
            facts = learner.restore(self.lineage.checkpoint(start))
            curves, rows = facts["curves"], facts.get("recent", ()) if alone else ()
            recent = [torch.tensor(row, device=device) for row in rows]
        if leads:
            self._tell(start, {})
        saved_at = time.monotonic()
        for batch in self._batches(start, workers, ahead=self.shape.gpu):
            parts = learner.update(batch)
            recent.append(torch.stack([part.float() for part in parts.values()]))
            step, last = learner.step, learner.step == config.steps
            validates = last or step % config.validate_every == 0
            if validates or step % config.log_every == 0:
                means = workers.total(torch.stack(recent).mean(dim=0)).tolist()
                recent.clear()
                point = {f"train_{name}": mean for name, mean in zip(parts, means, strict=True)}
                self._require_finite(point, step)
                if leads:
                    point |= self._validate(learner) if validates else {}
                    self._tell(step, point)
                    for name, value in point.items():
                        curves.setdefault(name, []).append((step, value))
            if leads and (last or time.monotonic() - saved_at >= self.runtime.checkpoint_seconds):
                self._require_finite({name: part.item() for name, part in parts.items()}, step)
                if not all_finite(learner.model):  # the loss is from before the update
                    raise self._diverged(step)
                self._save(learner, curves, recent if alone else [])
                saved_at = time.monotonic()
        if leads:
            ends = {name: points[-1] for name, points in curves.items() if "held_out" in name}
            final = {name: value for name, (step, value) in ends.items() if step == config.steps}
            final, path = final or self._validate(learner), self.lineage.export(config.steps)
            used = weights_device(learner.model)
            save_model(path, learner.finished_model(), metrics=final, curves=curves, device=used)
        self._agree(workers, device, 0)

    def _batches(self, start: int, workers: Workers, ahead: bool) -> Iterator[Any]:
        """On a GPU, the next batch is read while the current one trains."""
        steps = range(start, self.task.config.steps)
        if not ahead:
            yield from (self.task.batch(step, workers) for step in steps)
            return
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.task.batch, start, workers)
            for step in steps:
                batch, coming = coming.result(), reader.submit(self.task.batch, step + 1, workers)
                yield batch

    @torch.no_grad()
    def _validate(self, learner: Learner) -> dict[str, float]:
        metrics = self.task.validate(learner.finished_model(), learner.device)
        self._require_finite(metrics, learner.step)
        return {f"held_out_{name}": value for name, value in metrics.items()}

    def _require_finite(self, metrics: dict[str, float], step: int) -> None:
        if not all(map(math.isfinite, metrics.values())):
            raise self._diverged(step)

    def _diverged(self, step: int) -> RunError:
        name = self.task.name
        return RunError(
            f"the {name} loss was no longer finite by update {step}. "
            f"Lower {name}.learning_rate, or set {name}.clip"
        )

    def _newest_checkpoint(self) -> int:
        steps = (
            s for s in reversed(self.lineage.checkpoint_steps()) if s <= self.task.config.steps
        )
        return next((s for s in steps if usable(self.lineage.checkpoint(s))), 0)

    def _save(self, learner: Learner, curves: Curves, recent: list[torch.Tensor]) -> None:
        rows = [row.tolist() for row in recent]
        learner.save(self.lineage.checkpoint(learner.step), curves=curves, recent=rows)
        self.lineage.prune(learner.step)

    def _tell(self, step: int, point: dict[str, float]) -> None:
        with (self.scratch / JOURNAL).open("a") as journal:
            journal.write(json.dumps([step, point]) + "\n")

    @staticmethod
    def _agree(workers: Workers, device: torch.device, number: int) -> int:
        return int(workers.total(torch.tensor(number, device=device)))
