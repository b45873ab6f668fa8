"""Evaluating a trained run. Each episode is stored when it ends, so an evaluation resumes."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from swm_ray import __version__
from swm_ray.analysis.outcomes import ANIMATION, Outcome, episode_path, planning_metrics
from swm_ray.config.stages import digest, own_settings
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import remove_bundle, usable
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import source_digest
from swm_ray.runtime.session import Session


class Evaluation(NamedTuple):
    folder: Path
    outcomes: list[Outcome]
    metrics: dict[str, float]


def evaluation_key(run: RunFolder, config: SwmConfig) -> str:
    """Leaves the number of episodes out: more episodes add to those that are there."""
    settings = own_settings(config, "plan")
    del settings["eval.episodes"]
    world = source_digest(config.env)
    return digest(run.finished["dynamics"].key, settings, world, config.runtime.device, __version__)


def evaluate(run: RunFolder, config: SwmConfig, session: Session, folder: Path) -> Evaluation:
    paths = [episode_path(folder, index) for index in range(config.eval.episodes)]
    for path in paths[: config.eval.animations]:
        if not (path / ANIMATION).exists():
            remove_bundle(path)
    missing = [index for index, path in enumerate(paths) if not usable(path)]
    if missing:
        from swm_ray.runtime.stages.plan import PlanEpisodes

        solved = [Outcome.read(path).solved for path in paths if path.exists()]

        def tally(index: int) -> str:
            solved.append(Outcome.read(paths[index]).solved)
            return f"{sum(solved)} solved"

        job = PlanEpisodes(run.path, config, folder)
        session.work("plan", job, missing, len(paths), "episodes", note=tally)
    outcomes = [Outcome.read(path) for path in paths]
    return Evaluation(folder, outcomes, planning_metrics(outcomes, config.planner.plans))


def evaluate_run(run: RunFolder, config: SwmConfig) -> dict[str, float]:
    """The run's metrics under other settings. A read-only run folder stays as it is."""
    with tempfile.TemporaryDirectory(prefix="swm-ray-") as scratch:
        writable = os.access(run.path, os.W_OK)
        folder = run.evaluation(evaluation_key(run, config)) if writable else Path(scratch)
        with Session(config.runtime, [run.path if writable else folder]) as session:
            return run.metrics() | evaluate(run, config, session, folder).metrics
