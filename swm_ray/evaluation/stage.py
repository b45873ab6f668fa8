"""Evaluating a trained run. Each episode is stored when it ends, so an evaluation resumes."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swm_ray.buckets.path import AnyPath
from swm_ray.buckets.service import side_by_side
from swm_ray.cluster.session import Session
from swm_ray.config.components import find_function
from swm_ray.config.run import RunConfig
from swm_ray.engine.context import Context
from swm_ray.engine.inputs import warn_of_edits, without_outputs
from swm_ray.engine.keys import own_settings, stage_named, stages_of
from swm_ray.engine.method import Measured, Stage
from swm_ray.engine.resume import trained_digests
from swm_ray.engine.sharing import OnSameCopy
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.errors import InputError
from swm_ray.evaluation.evaluators import Evaluator, Returns
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.storage.bundle import await_bundle, read_bundle, remove_bundle, usable
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.files import can_write, writing
from swm_ray.storage.leftovers import scratch_folder
from swm_ray.storage.run_folder import RunFolder
from swm_ray.version import __version__


@dataclass(frozen=True)
class Evaluate:
    """The `run` of a method's last stage, which `swm-ray evaluate` can then repeat."""

    evaluator: Callable[[Any], Evaluator]  # from the config

    def __call__(self, context: Context) -> Measured:
        run, config, sources = context.run, context.config, context.sources
        folder = run.evaluation(key := _key(run, config, sources))
        metrics, facts = _evaluate(self.evaluator(config), run, sources, context.session, folder)
        return metrics, facts | {"evaluation": key}


def returns_stage(*needs: str) -> Stage:
    """The stage `evaluate`, which plays episodes with the agent that the method loads."""
    return Stage(
        "evaluate",
        Evaluate(Returns),
        needs,
        reads=("eval",),
        budget="eval.episodes",
        revision=2,
        metrics=lambda config: ("eval/return_mean", "eval/length_mean"),
    )


def evaluate_run(run: RunFolder, config: RunConfig, fresh: bool) -> dict[str, float]:
    """The run's metrics under other settings. A fresh evaluation neither reads nor keeps any."""
    *trained, last = stages_of(config)
    if not isinstance(evaluate := stage_named(config, last).run, Evaluate):
        raise InputError(f"the last stage of {config.method} is no evaluation that can be repeated")
    if lacking := [name for name in trained if name not in run.finished]:
        raise InputError(
            f"{run.path}: these settings need the stage '{lacking[-1]}', which it was trained "
            "without. Train another run with them beside it, and the cache supplies the rest"
        )
    warn_of_edits(run, config)
    sources = without_outputs(run, config, find_sources(config))
    folder, writable = run.evaluation(_key(run, config, sources)), can_write(run.path)
    with writing(run.path), ExitStack() as stack:
        if fresh or not writable:
            place = run.path if writable else Path(tempfile.gettempdir())
            folder = stack.enter_context(scratch_folder(place / "evaluation"))
        session = stack.enter_context(Session(config.runtime, [folder]))
        metrics, _ = _evaluate(evaluate.evaluator(config), run, sources, session, folder)
        return run.metrics(trained) | metrics


def _key(run: RunFolder, config: RunConfig, sources: Sources) -> str:
    """Leaves the number of episodes out: more episodes add to those that are there."""
    *_, trained, last = stages_of(config)
    settings = own_settings(config, last)
    del settings["eval.episodes"], settings["eval.animations"]
    world = config.env.model_dump(exclude={"path"}), sources, config.runtime.device
    code = __version__, stage_named(config, last).revision
    return digest(run.finished[trained].key, trained_digests(run, config), settings, world, code)


def _evaluate(
    kind: Evaluator, run: RunFolder, sources: Sources, session: Session, folder: AnyPath
) -> Measured:
    config = kind.config
    paths = [episode_path(folder, index) for index in range(kind.count(run))]
    for path in paths[: config.eval.animations]:
        if usable(path) and not read_bundle(path)["filmed"]:
            remove_bundle(path)
    found = side_by_side(lambda path: kind.read(path) if usable(path) else None, paths)
    done = {index: one for index, one in enumerate(found) if one is not None}
    if done:
        notice(f"{len(done)} episodes and their timings are taken from {folder}")

    def note(index: int) -> str:
        await_bundle(paths[index])
        done[index] = kind.read(paths[index])
        return kind.tally(list(done.values()))

    if missing := [index for index in range(len(paths)) if index not in done]:
        job = OnSameCopy(find_function("job", kind.job)(run.path, config, folder), config, sources)
        session.work(stages_of(config)[-1], job, missing, len(paths), "episodes", note=note)
    metrics, facts = kind.measure([done[index] for index in range(len(paths))])
    return metrics, facts | {"device": ", ".join(sorted({one.device for one in done.values()}))}
