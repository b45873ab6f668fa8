"""`swm-ray train`: a method's stages in order, each skipped if the run folder has it already."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from numpy.typing import NDArray

from swm_ray.cluster.resources import Resources
from swm_ray.cluster.session import Session
from swm_ray.config.run import RunConfig
from swm_ray.engine.analysis import analyse_after_training
from swm_ray.engine.context import Context
from swm_ray.engine.inputs import dataset_records, run_keys, stage_sources, without_outputs
from swm_ray.engine.keys import StageKeys, own_settings, stage_named, stages_of, uses_cache
from swm_ray.engine.method import Stage
from swm_ray.engine.publishing import record_run, show_progress, write_pages
from swm_ray.engine.resume import check_accepts, claim
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.log import notice
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.files import writing
from swm_ray.storage.locations import Locations
from swm_ray.storage.run_folder import RunFolder, StageRecord
from swm_ray.tracking.tracker import Recorder, Tracker, run_entry


class Host(NamedTuple):
    """Where a run's record goes, and the resources that are lent to it, if any."""

    track: Callable[[RunFolder], AbstractContextManager[Recorder]]
    resources: Resources | None
    sources: Sources  # as the command found them at its start


def check_resumable(config: RunConfig, run: RunFolder, sources: Sources) -> StageKeys:
    check_accepts(run, config)
    keys = run_keys(run, config, sources)
    for admit in filter(None, (stage_named(config, name).admit for name in stages_of(config))):
        admit(run, keys)
    return keys


def train(
    config: RunConfig,
    places: Locations,
    until: str | None,
    host: Host | None = None,
    frames: Sequence[NDArray] = (),
) -> RunFolder:
    """Without a host, the run finds its own resources and writes to MLflow itself.

    The report shows the `frames` until the run has episodes of its own to show.
    """

    def track(run: RunFolder) -> Tracker:
        tracker = Tracker(run_entry(run, config), places.tracking)
        tracker.log_files([run.config_path])
        return tracker

    host, run = host or Host(track, None, find_sources(config)), RunFolder(places.run)
    keys = check_resumable(config, run, host.sources)
    stages = [stage_named(config, name) for name in stages_of(config, until)]
    shared = {"Run folder": run.path} | ({"Cache": places.cache} if uses_cache(config) else {})
    with writing(run.path), claim(run, config):
        notice("\n".join(f"{label}: {path}" for label, path in shared.items()))
        show_progress(run, config, frames)
        if not (host.resources or run.results_path.exists()):
            notice(f"Report, as it grows: {run.report_path}")
        unread = any("data" in one.reads and one.name not in run.finished for one in stages)
        read = dataset_records(config) if unread else []
        session = Session(config.runtime, [*shared.values()], host.resources, read)
        with host.track(run) as tracker, session:
            sources = without_outputs(run, config, host.sources)
            context = Context(run, config, keys, sources, places.cache, session, tracker)
            for stage in stages:
                advance(context, stage)
                show_progress(run, config)
            if stages_of(config)[-1] in run.finished:
                write_pages(run, config)
            record_run(run, tracker)
            analyse_after_training(context)
    return run


def advance(context: Context, stage: Stage) -> None:
    """Run a stage and record it, unless the run has it already."""
    run, config, keys, name = context.run, context.config, context.keys, stage.name
    if name in run.finished:
        notice(f"{name:<9} already done")
        if stage.restore:
            stage.restore(context)
        elif stage.weights:  # later stages depend on them, so damaged ones are never trained anew
            read_bundle(run.weights(stage.weights))
        return
    began, settings = time.monotonic(), own_settings(config, name)
    sources = stage_sources(config, name, context.sources)
    run.start(name, settings, keys.inputs[name], keys.revisions[name], sources)
    try:
        metrics, facts = stage.run(context)
    except Exception:
        run.abandon(name)
        raise
    seconds = time.monotonic() - began
    run.finish(name, StageRecord(keys.output(name), settings, seconds, metrics, facts))
