"""Evaluating a trained run. Each episode is stored when it ends, so an evaluation resumes."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from swm_ray import __version__
from swm_ray.analysis.outcomes import episode_path
from swm_ray.config.methods import RunConfig
from swm_ray.config.stages import digest, own_settings, stages_of
from swm_ray.data.bundle import read_bundle, remove_bundle, usable
from swm_ray.data.files import writing
from swm_ray.data.leftovers import scratch_folder
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.factories import function_digest
from swm_ray.envs.loading import source_digest
from swm_ray.log import notice
from swm_ray.runtime.evaluators import evaluator
from swm_ray.runtime.pipeline import Measured
from swm_ray.runtime.session import Session


def evaluation_stage(run: RunFolder, config: RunConfig, session: Session) -> Measured:
    key = _key(run, config)
    metrics, facts = _evaluate(run, config, session, run.evaluation(key))
    return metrics, facts | {"evaluation": key}


def evaluate_run(run: RunFolder, config: RunConfig, fresh: bool) -> dict[str, float]:
    """The run's metrics under other settings. A fresh evaluation neither reads nor keeps any."""
    folder, writable = run.evaluation(_key(run, config)), os.access(run.path, os.W_OK)
    with writing(run.path), ExitStack() as stack:
        if fresh or not writable:
            place = run.path if writable else Path(tempfile.gettempdir())
            folder = stack.enter_context(scratch_folder(place / "evaluation"))
        session = stack.enter_context(Session(config.runtime, [folder]))
        return run.metrics(stages_of(config)[:-1]) | _evaluate(run, config, session, folder)[0]


def _key(run: RunFolder, config: RunConfig) -> str:
    """Leaves the number of episodes out: more episodes add to those that are there."""
    *_, trained, last = stages_of(config)
    settings = own_settings(config, last)
    del settings["eval.episodes"], settings["eval.animations"]
    weights = run.trained_digests(config)
    rule = function_digest("eval.success_rule", settings.get("eval.success_rule"), config.env.path)
    world = config.env.model_dump(exclude={"path"}), source_digest(config.env), rule
    return digest(
        run.finished[trained].key, weights, settings, world, config.runtime.device, __version__
    )


def _evaluate(run: RunFolder, config: RunConfig, session: Session, folder: Path) -> Measured:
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

        job = getattr(episodes, kind.job)(run.path, config, folder)
        session.work(stages_of(config)[-1], job, missing, len(paths), "episodes", note=note)
    metrics, facts = kind.measure([done[index] for index in range(len(paths))])
    return metrics, facts | {"device": done[0].device}
