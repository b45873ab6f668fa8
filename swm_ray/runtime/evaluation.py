"""Evaluating a trained run. Each episode is stored when it ends, so an evaluation resumes."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from swm_ray import __version__
from swm_ray.analysis.outcomes import episode_path
from swm_ray.config.methods import METHODS, RunConfig
from swm_ray.config.stages import digest, own_settings, stages_of
from swm_ray.data.bundle import read_bundle, remove_bundle, usable
from swm_ray.data.files import writing
from swm_ray.data.leftovers import scratch_folder
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.log import notice
from swm_ray.runtime.evaluators import evaluator
from swm_ray.runtime.pipeline import Measured
from swm_ray.runtime.session import Session
from swm_ray.runtime.stages.same_copy import OnSameCopy


def evaluation_stage(
    run: RunFolder, config: RunConfig, sources: Sources, session: Session
) -> Measured:
    key = _key(run, config, sources)
    metrics, facts = _evaluate(run, config, sources, session, run.evaluation(key))
    return metrics, facts | {"evaluation": key}


def evaluate_run(run: RunFolder, config: RunConfig, fresh: bool) -> dict[str, float]:
    """The run's metrics under other settings. A fresh evaluation neither reads nor keeps any."""
    sources = find_sources(config)
    folder, writable = run.evaluation(_key(run, config, sources)), os.access(run.path, os.W_OK)
    with writing(run.path), ExitStack() as stack:
        if fresh or not writable:
            place = run.path if writable else Path(tempfile.gettempdir())
            folder = stack.enter_context(scratch_folder(place / "evaluation"))
        session = stack.enter_context(Session(config.runtime, [folder]))
        metrics, _ = _evaluate(run, config, sources, session, folder)
        return run.metrics(stages_of(config)[:-1]) | metrics


def _key(run: RunFolder, config: RunConfig, sources: Sources) -> str:
    """Leaves the number of episodes out: more episodes add to those that are there."""
    *_, trained, last = stages_of(config)
    settings = own_settings(config, last)
    del settings["eval.episodes"], settings["eval.animations"]
    weights = run.trained_digests(config)
    world = config.env.model_dump(exclude={"path"}), sources, config.runtime.device
    code = __version__, METHODS[config.method].stages[last].revision
    return digest(run.finished[trained].key, weights, settings, world, code)


def _evaluate(
    run: RunFolder, config: RunConfig, sources: Sources, session: Session, folder: Path
) -> Measured:
    kind = evaluator(config)
    paths = [episode_path(folder, index) for index in range(kind.count(run))]
    for path in paths[: config.eval.animations]:
        if usable(path) and not read_bundle(path)["filmed"]:
            remove_bundle(path)
    done = {index: kind.read(path) for index, path in enumerate(paths) if usable(path)}
    if done:
        notice(f"{len(done)} episodes and their timings are taken from {folder}")

    def note(index: int) -> str:
        done[index] = kind.read(paths[index])
        return kind.tally(list(done.values()))

    if missing := [index for index in range(len(paths)) if index not in done]:
        from swm_ray.runtime.stages import episodes

        job = OnSameCopy(getattr(episodes, kind.job)(run.path, config, folder), config, sources)
        session.work(stages_of(config)[-1], job, missing, len(paths), "episodes", note=note)
    metrics, facts = kind.measure([done[index] for index in range(len(paths))])
    return metrics, facts | {"device": ", ".join(sorted({one.device for one in done.values()}))}
