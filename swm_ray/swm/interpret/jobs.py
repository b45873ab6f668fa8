"""The work of `swm-ray analyse`, in pieces that actors take one at a time."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.storage.finding import Finding, save_finding
from swm_ray.swm.interpret.conditions import Condition
from swm_ray.swm.interpret.plan import AnalysisPlan
from swm_ray.swm.interpret.study import Study


@dataclass(frozen=True)
class SampleClips:
    plan: AnalysisPlan
    split: str

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        return partial(Study(self.plan, prepare_torch(shape)).sampler.write, self.split)


@dataclass(frozen=True)
class Attempts:
    plan: AnalysisPlan
    tasks: Sequence[tuple[Condition, int]]

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        study = Study(self.plan, prepare_torch(shape))

        def attempt(number: int) -> None:
            study.attempt(*self.tasks[number])

        return attempt


@dataclass(frozen=True)
class Findings:
    plan: AnalysisPlan
    parts: Sequence[str]

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        study = Study(self.plan, prepare_torch(shape))

        def find(number: int) -> None:
            part = self.parts[number]
            save_finding(self.plan.finding_path(part), partial(_analysis(part), study))

        return find


def _analysis(part: str) -> Callable[..., Finding]:
    """Each is a function of its name in a module of its name, and loads its own libraries."""
    return getattr(importlib.import_module(f"swm_ray.swm.interpret.{part}"), part)
