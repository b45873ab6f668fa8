"""Evaluating a trained run. Each episode is stored when it ends, so an evaluation resumes."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from swm_ray import __version__
from swm_ray.analysis.outcomes import Outcome, episode_path, planning_metrics, replan_curves
from swm_ray.analysis.returns import Played, return_metrics
from swm_ray.config.methods import METHODS, RunConfig
from swm_ray.config.stages import digest, own_settings, stages_of
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import read_bundle, remove_bundle, usable
from swm_ray.data.files import TEMPORARY
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import source_digest
from swm_ray.log import notice
from swm_ray.runtime.pipeline import Measured
from swm_ray.runtime.session import Session


def evaluation_stage(run: RunFolder, config: RunConfig, session: Session) -> Measured:
    key = _key(run, config)
    metrics, facts = _evaluate(run, config, session, run.evaluation(key))
    return metrics, facts | {"evaluation": key}


def evaluate_run(run: RunFolder, config: RunConfig, fresh: bool) -> dict[str, float]:
    """The run's metrics under other settings. A fresh evaluation neither reads nor keeps any."""
    folder, writable = run.evaluation(_key(run, config)), os.access(run.path, os.W_OK)
    with ExitStack() as stack:
        if fresh or not writable:
            scratch = tempfile.TemporaryDirectory(
                prefix=TEMPORARY, dir=run.path if writable else None
            )
            folder = Path(stack.enter_context(scratch))
        session = stack.enter_context(Session(config.runtime, [folder]))
        return run.metrics(stages_of(config)[:-1]) | _evaluate(run, config, session, folder)[0]


def _key(run: RunFolder, config: RunConfig) -> str:
    """Leaves the number of episodes out: more episodes add to those that are there."""
    *_, trained, last = stages_of(config)
    settings = own_settings(config, last)
    del settings["eval.episodes"], settings["eval.animations"]
    names = (METHODS[config.method].stages[stage].weights for stage in stages_of(config))
    weights = [run.weights_digest(name) for name in names if name]
    world = config.env.model_dump(), source_digest(config.env)
    return digest(
        run.finished[trained].key, weights, settings, world, config.runtime.device, __version__
    )


def _evaluate(run: RunFolder, config: RunConfig, session: Session, folder: Path) -> Measured:
    paths = [episode_path(folder, index) for index in range(config.eval.episodes)]
    for path in paths[: config.eval.animations]:
        if usable(path) and not read_bundle(path)["filmed"]:
            remove_bundle(path)
    missing = [index for index, path in enumerate(paths) if not usable(path)]
    if len(missing) < len(paths):
        notice(f"{len(paths) - len(missing)} episodes and their timings are taken from {folder}")
    if missing:
        from swm_ray.runtime.stages.episodes import PlanEpisodes, PlayEpisodes

        job = (
            PlanEpisodes(run.path, config, folder)
            if isinstance(config, SwmConfig)
            else PlayEpisodes(run.path, config, folder)
        )
        label = stages_of(config)[-1]
        session.work(label, job, missing, len(paths), "episodes", note=_tally(config, paths))
    if isinstance(config, SwmConfig):
        outcomes, plans = [Outcome.read(path) for path in paths], config.planner.plans
        facts = {"curves": replan_curves(outcomes, plans), "device": outcomes[0].device}
        return planning_metrics(outcomes, plans), facts
    played = [Played.read(path) for path in paths]
    episodes = [{"seed": one.seed, "return": one.total, "length": one.length} for one in played]
    return return_metrics(played, config.env.name), {
        "episodes": episodes,
        "device": played[0].device,
    }


def _tally(config: RunConfig, paths: list[Path]) -> Callable[[int], str]:
    plans = isinstance(config, SwmConfig)

    def score(path: Path) -> float:
        return Outcome.read(path).solved if plans else Played.read(path).total

    scores = [score(path) for path in paths if path.exists()]

    def note(index: int) -> str:
        scores.append(score(paths[index]))
        return f"{sum(scores)} solved" if plans else f"mean return {fmean(scores):.3g}"

    return note
