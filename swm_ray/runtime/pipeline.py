"""What every method's pipeline does around its stages."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from swm_ray.config.methods import RunConfig
from swm_ray.config.stages import StageKeys, own_settings, stages_of
from swm_ray.data.analysis_record import analysis_metrics, read_analysis
from swm_ray.data.run_folder import RunFolder, StageRecord
from swm_ray.envs.sources import Sources
from swm_ray.fingerprints import episode_sources
from swm_ray.report.results import write_results
from swm_ray.runtime.resources import Resources
from swm_ray.runtime.tracking import Recorder

Measured = tuple[dict[str, float], dict[str, Any]]  # metrics and facts


class Host(NamedTuple):
    """Where a run's record goes, and the resources that are lent to it, if any."""

    track: Callable[[RunFolder], AbstractContextManager[Recorder]]
    resources: Resources | None
    sources: Sources  # as the command found them at its start


def compute(
    run: RunFolder, keys: StageKeys, sources: Sources, stage: str, work: Callable[[], Measured]
) -> None:
    began = time.monotonic()
    run.start(stage, keys, episode_sources(sources))
    try:
        metrics, facts = work()
    except Exception:
        run.abandon(stage)
        raise
    settings, seconds = own_settings(keys.config, stage), time.monotonic() - began
    run.finish(stage, StageRecord(keys.output(stage), settings, seconds, metrics, facts))


def device_fact(outputs: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The devices that workers noted in a stage's outputs. Those of release 0.1.0 name none."""
    names = sorted({facts["device"] for facts in outputs if "device" in facts})
    return {"device": ", ".join(names)} if names else {}


def publish(run: RunFolder, config: RunConfig, tracker: Recorder) -> None:
    if stages_of(config)[-1] in run.finished:
        results = write_results(run, config)
        if not run.report_path.exists():
            from swm_ray.report.page import write_report

            write_report(run, config, results)
    record_run(run, tracker)


def record_run(run: RunFolder, tracker: Recorder) -> None:
    tracker.log_curves(curves := run.curves())
    tracker.log_metrics({name: v for name, v in run.metrics().items() if name not in curves})
    analysis = read_analysis(run.path)
    # A point is stored once, so numbers that a later analysis changes need a later step.
    tracker.log_metrics(analysis_metrics(analysis), step=analysis["revision"])
    files = run.results_path, run.analysis_path, run.report_path
    tracker.log_files([path for path in files if path.exists()])
