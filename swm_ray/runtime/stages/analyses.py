"""The work of `swm-ray analyse`, in pieces that actors take one at a time."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from swm_ray.analysis.inside.brief import Brief
from swm_ray.analysis.inside.conditions import Condition
from swm_ray.analysis.inside.finding import Finding, UnavailableError
from swm_ray.analysis.inside.study import Study
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import build_env
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.worker import prepare_torch
from swm_ray.weights import load_agent


@dataclass(frozen=True)
class Sample:
    brief: Brief
    split: str

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        return partial(Study(self.brief, prepare_torch(shape)).sampler.write, self.split)


@dataclass(frozen=True)
class Attempts:
    brief: Brief
    tasks: Sequence[tuple[Condition, int]]

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        study = Study(self.brief, prepare_torch(shape))

        def attempt(number: int) -> None:
            study.attempt(*self.tasks[number])

        return attempt


@dataclass(frozen=True)
class Findings:
    brief: Brief
    parts: Sequence[str]

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        study = Study(self.brief, prepare_torch(shape))

        def find(number: int) -> None:
            part = self.parts[number]
            _store(self.brief.finding_path(part), partial(_analysis(part), study))

        return find


@dataclass(frozen=True)
class FindBall:
    run: Path
    config: DreamerConfig
    path: Path

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        config = self.config
        agent = load_agent(RunFolder(self.run), config, prepare_torch(shape))
        arguments = agent, build_env(config.env, "eval"), config.analysis.steps, config.eval_seed
        return lambda _: _store(self.path, partial(_analysis("ball"), *arguments))


def _analysis(part: str) -> Callable[..., Finding]:
    """Each is a function of its name in a module of its name, and loads its own libraries."""
    return getattr(importlib.import_module(f"swm_ray.analysis.inside.{part}"), part)


def _store(path: Path, analysis: Callable[[], Finding]) -> None:
    try:
        finding = analysis()
    except UnavailableError as error:
        finding = Finding({"skipped": str(error)}, {})
    finding.save(path)
