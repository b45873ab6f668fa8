"""`swm-ray analyse`: have actors make what is missing, then record all of it with the run."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from swm_ray import __version__
from swm_ray.analysis.inside.brief import REVISION, SPLITS, WITHOUT_DYNAMICS, Brief
from swm_ray.analysis.inside.finding import Finding
from swm_ray.analysis.inside.request import describe_baseline
from swm_ray.analysis.outcomes import episode_path
from swm_ray.config.analysis import PARTS
from swm_ray.config.analysis_keys import settings_of
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.config.stages import digest
from swm_ray.data.analysis_record import read_analysis
from swm_ray.data.bundle import read_bundle, remove_bundle, usable
from swm_ray.data.files import write_json, writing
from swm_ray.data.folders import held
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.log import notice
from swm_ray.report.results import write_results
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.locations import Locations
from swm_ray.runtime.pipeline import record_run
from swm_ray.runtime.progress import clock
from swm_ray.runtime.session import Session
from swm_ray.runtime.stages.same_copy import OnSameCopy
from swm_ray.runtime.stages.sharing import Shared
from swm_ray.runtime.tracking import Recorder, Tracker, run_entry

_DRAWING = {"ssim", "interventions"}  # the analyses that need the image decoder


def analyse_run(
    config: RunConfig, places: Locations, parts: Sequence[str], baseline: Path | None
) -> dict[str, Any]:
    """Returns the record of analysis.json."""
    shared = [places.run, *([places.cache] if config.method == "swm" else [])]
    shared += [baseline] if baseline else []
    with writing(places.run), held(places.run):
        run = RunFolder(places.run)
        with (
            Tracker(run_entry(run, run.config()), places.tracking) as tracker,
            Session(config.runtime, shared) as session,
        ):
            _analyse(
                run, config, find_sources(config), parts, baseline, places.cache, session, tracker
            )
    return read_analysis(run.path)


def analyse_after_training(
    run: RunFolder,
    config: RunConfig,
    sources: Sources,
    cache: Path,
    session: Session,
    tracker: Recorder,
) -> None:
    if run.results_path.exists() and (parts := run.analyses_due(config)):
        _analyse(run, config, sources, parts, None, cache, session, tracker)


def _analyse(
    run: RunFolder,
    config: RunConfig,
    sources: Sources,
    parts: Sequence[str],
    baseline: Path | None,
    cache: Path,
    session: Session,
    tracker: Recorder,
) -> None:
    from swm_ray.report.page import write_report

    began = time.monotonic()
    if isinstance(config, DreamerConfig):
        found = {"ball": _find_ball(run, config, sources, session)}
    else:
        brief = Brief(run.path, config, baseline, cache, run.analyses_path, sources)
        found = _find(run, brief, parts, session)
    _record(run, config, found, baseline)
    trained = run.config()
    write_report(run, trained, write_results(run, trained))
    record_run(run, tracker)
    notice(f"{'analyse':<9} done in {clock(time.monotonic() - began)}")


def _find_ball(run: RunFolder, config: DreamerConfig, sources: Sources, session: Session) -> Path:
    inputs = run.trained_digests(config), settings_of(config, "ball"), sources
    path = run.analyses_path / f"ball-{digest(*inputs, __version__, REVISION)}"
    if not usable(path):
        from swm_ray.runtime.stages.analyses import FindBall

        job = OnSameCopy(FindBall(run.path, config, path), config, sources)
        session.work("ball", job, [0], 1, "analyses")
    return path


def _find(run: RunFolder, brief: Brief, parts: Sequence[str], session: Session) -> dict[str, Path]:
    paths = {part: brief.finding_path(part) for part in parts}
    missing = [part for part in parts if not usable(paths[part])]
    draws = bool(_DRAWING & {*parts})
    if not missing and (not draws or _has_decoder(run, brief)):
        return paths
    from swm_ray.runtime.stages.analyses import Attempts, Findings, Sample

    checked = partial(OnSameCopy, config=brief.config, sources=brief.sources)
    usable(run.weights("decoder"))  # a damaged one would stop the model's loading
    for split in SPLITS:
        store = brief.sample(split)
        job = Shared(checked(Sample(brief, split)), store)
        session.work(split.replace("_", " "), job, store.missing(), len(store.spans))
    if draws and not _has_decoder(run, brief):
        _train_decoder(run, brief, session)
    conditions = dict.fromkeys(one for part in missing for one in brief.conditions(part))
    tasks = [(one, n) for one in conditions for n in range(brief.config.analysis.tasks)]
    folders = {one: brief.attempts_path(one) for one in conditions}
    left = [at for at, (one, n) in enumerate(tasks) if not usable(episode_path(folders[one], n))]
    session.work("plan", checked(Attempts(brief, tasks)), left, len(tasks), "episodes")
    numbers = [parts.index(part) for part in missing]
    session.work(
        "analyse",
        checked(Findings(brief, parts)),
        numbers,
        len(parts),
        "analyses",
        note=parts.__getitem__,
    )
    return paths


def _has_decoder(run: RunFolder, brief: Brief) -> bool:
    """Whether the run's own is the one that these settings ask for."""
    bundle, wanted = run.weights("decoder"), brief.config.decoder.model_dump()
    if not usable(bundle):
        return False
    facts = read_bundle(bundle)
    return facts["settings"]["config"] == wanted and facts["sample"] == brief.sample_key


def _train_decoder(run: RunFolder, brief: Brief, session: Session) -> None:
    from swm_ray.runtime.stages.decoder import DecoderTask
    from swm_ray.sparse.decoder import ImageDecoder
    from swm_ray.weights import load_model, save_model

    config = brief.config.decoder
    key = digest(brief.sample_key, config.model_dump(exclude={"steps"}))
    lineage = Lineage(brief.cache / "decoder" / key)
    if not usable(export := lineage.export(config.steps)):
        training, held_out = map(brief.sample, SPLITS)
        task = DecoderTask(config, brief.config.seed, training, held_out)
        session.train(task, lineage, lambda step, point: None)
    facts = {name: read_bundle(export)[name] for name in ("metrics", "curves")}
    model = load_model(export, ImageDecoder)
    remove_bundle(run.weights("decoder"))
    save_model(run.weights("decoder"), model, sample=brief.sample_key, **facts)


def _record(
    run: RunFolder, config: RunConfig, found: Mapping[str, Path], baseline: Path | None
) -> None:
    """Analyses that were not asked for this time stay as they were."""
    record = read_analysis(run.path)
    made = record["made"] | {
        part: {
            "finding": path.name,
            "baseline": describe_baseline(config, baseline)
            if baseline and part not in WITHOUT_DYNAMICS
            else None,
            "settings": settings_of(config, part),
        }
        for part, path in found.items()
    }
    if made != record["made"]:
        record |= {part: Finding.read(path).numbers for part, path in found.items()}
        numbers = {part: record[part] for part in PARTS[config.method] if part in made}
        names = {"method": config.method, "env": config.env.name, "seed": config.seed}
        revision = record["revision"] + 1
        write_json(run.analysis_path, names | numbers | {"revision": revision, "made": made})
