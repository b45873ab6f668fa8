"""`swm-ray analyse`: have a method's analyst make what is missing, and record it with the run."""

import time
from collections.abc import Sequence
from typing import Any

from swm_ray.buckets.path import AnyPath, Named
from swm_ray.cluster.session import Session
from swm_ray.config.analyses import SECTIONS
from swm_ray.config.data import listed_paths
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import Settings, revise
from swm_ray.config.run import RunConfig
from swm_ray.config.trust import require_trust
from swm_ray.engine.context import Context
from swm_ray.engine.inputs import dataset_records
from swm_ray.engine.keys import StageKeys, uses_cache
from swm_ray.engine.method import Analyst
from swm_ray.engine.publishing import record_run, write_pages
from swm_ray.engine.resume import analyses_due, trained_config
from swm_ray.envs.sources import find_sources
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.progress import clock
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.files import write_json, writing
from swm_ray.storage.finding import Finding
from swm_ray.storage.folders import held
from swm_ray.storage.locations import Locations, find_run
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import Tracker, run_entry


def analyst_of(config: RunConfig) -> Analyst:
    if not (analyst := find_method(config.method).analyst):
        raise InputError(f"the method {config.method} has no analyses")
    return analyst


def finished_config(
    run: RunFolder, data: Named | Sequence[Named] | None, *sources: tuple[str, Settings]
) -> Any:
    """The run's config under other settings, with its data set perhaps in another place."""
    config: Any = revise(trained_config(run, evaluated=True), *sources, also=SECTIONS)
    config = require_trust(config, run.config_path)
    if data is None:
        return config
    if not config.flat().get("data.path"):
        raise InputError(f"--data: {run.path} was not trained on an imported data set. Drop it")
    places = tuple(str(find_run(one)) for one in listed_paths(data))
    place = {"path": places if len(places) > 1 else places[0]}
    return config.model_copy(update={"data": config.data.model_copy(update=place)})


def analyse_run(
    config: RunConfig, places: Locations, parts: Sequence[str], baseline: AnyPath | None
) -> dict[str, Any]:
    """Returns the record of analysis.json."""
    shared = [*filter(None, (places.run, places.cache if uses_cache(config) else None, baseline))]
    with writing(places.run), held(places.run):
        run, sources = RunFolder(places.run), find_sources(config)
        keys = StageKeys(config, run.inputs, run.revisions)
        with (
            Tracker(run_entry(run, run.config()), places.tracking) as tracker,
            Session(config.runtime, shared, read=dataset_records(config)) as session,
        ):
            context = Context(run, config, keys, sources, places.cache, session, tracker)
            _analyse(context, parts, baseline)
    return read_analysis(run.path)


def analyse_after_training(context: Context) -> None:
    if context.run.results_path.exists() and (parts := analyses_due(context.run, context.config)):
        _analyse(context, parts, None)


def _analyse(context: Context, parts: Sequence[str], baseline: AnyPath | None) -> None:
    """Analyses that were not asked for this time stay as they were."""
    began, run, config = time.monotonic(), context.run, context.config
    found = (analyst := analyst_of(config)).find(context, parts, baseline)
    record = read_analysis(run.path)
    made = record["made"] | {
        part: {
            "finding": path.name,
            "baseline": baseline and analyst.baseline_name(config, part, baseline),
            "settings": analyst.settings(config, part),
        }
        for part, path in found.items()
    }
    if made != record["made"]:
        record |= {part: Finding.read(path).numbers for part, path in found.items()}
        numbers = {part: record[part] for part in analyst.parts if part in made}
        names = {"method": config.method, "env": config.env.name, "seed": config.seed}
        revision = record["revision"] + 1
        write_json(run.analysis_path, names | numbers | {"revision": revision, "made": made})
    write_pages(run, run.config(), again=True)
    record_run(run, context.tracker)
    notice(f"{'analyse':<9} done in {clock(time.monotonic() - began)}")
