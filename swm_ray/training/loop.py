"""The loop that every training worker runs."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

from swm_ray.config.common import RuntimeConfig
from swm_ray.errors import RunError
from swm_ray.storage.bundle import usable
from swm_ray.storage.checkpoints import CheckpointDir, Curves
from swm_ray.training.learner import Learner
from swm_ray.training.objective import Workers, all_finite
from swm_ray.training.precision import weights_device
from swm_ray.training.task import TrainingTask
from swm_ray.training.tensors import save_model

Points = list[tuple[int, dict[str, float]]]  # an empty one marks where training starts

_REPORT_SECONDS = 0.25  # a report waits until the one before it has been fetched


@dataclass(frozen=True)
class TrainingLoop:
    task: TrainingTask[Any]
    folder: CheckpointDir
    runtime: RuntimeConfig

    def run(self, device: torch.device, workers: Workers, report: Callable[[Points], None]) -> None:
        """All workers call `report` together. The first one's points are the whole batch's."""
        config, on_gpu = self.task.config, device.type == "cuda"
        learner = Learner(self.task, workers, device, self.runtime.compile and on_gpu)
        leads = workers.rank == 0
        curves: Curves = {}
        start = self._agree(workers, device, self._newest_checkpoint() if leads else 0)
        recent: list[torch.Tensor] = []  # the metrics since the curves' last point
        alone = workers.count == 1  # otherwise the first worker knows its own part of them alone
        if start:
            facts = learner.restore(self.folder.checkpoint(start))
            curves, rows = facts["curves"], facts.get("recent", ()) if alone else ()
            recent = [torch.tensor(row, device=device) for row in rows]
        report([(start, {})])
        points: Points = []
        saved_at, told_at = time.monotonic(), -math.inf
        for batch in self._batches(start, workers, ahead=on_gpu):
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
                    points.append((step, point))
                    for name, value in point.items():
                        curves.setdefault(name, []).append((step, value))
                due = validates or time.monotonic() - told_at > _REPORT_SECONDS
                if self._agree(workers, device, int(due)):
                    report(points)
                    points, told_at = [], time.monotonic()
            if leads and (last or time.monotonic() - saved_at >= self.runtime.checkpoint_seconds):
                self._require_finite({name: part.item() for name, part in parts.items()}, step)
                if not all_finite(learner.model):  # the loss is from before the update
                    raise self._diverged(step)
                self._save(learner, curves, recent if alone else [])
                saved_at = time.monotonic()
        if leads:
            ends = {name: points[-1] for name, points in curves.items() if "held_out" in name}
            final = {name: value for name, (step, value) in ends.items() if step == config.steps}
            final, path = final or self._validate(learner), self.folder.export(config.steps)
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
        steps = (s for s in reversed(self.folder.checkpoint_steps()) if s <= self.task.config.steps)
        return next((s for s in steps if usable(self.folder.checkpoint(s))), 0)

    def _save(self, learner: Learner, curves: Curves, recent: list[torch.Tensor]) -> None:
        rows = [row.tolist() for row in recent]
        learner.save(self.folder.checkpoint(learner.step), curves=curves, recent=rows)
        self.folder.prune(learner.step)

    @staticmethod
    def _agree(workers: Workers, device: torch.device, number: int) -> int:
        return int(workers.total(torch.tensor(number, device=device)))
