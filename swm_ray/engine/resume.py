"""Which commands may carry a run on, and bringing its folder in line with them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch

from swm_ray.buckets.path import BucketPath
from swm_ray.buckets.service import side_by_side
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import config_text
from swm_ray.config.run import RunConfig
from swm_ray.engine.keys import budgets, own_settings, stage_named, stages_of
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.bundle import remove_bundle
from swm_ray.storage.files import temporary_name, write_bytes
from swm_ray.storage.folders import check_empty, held
from swm_ray.storage.leftovers import remove_leftovers
from swm_ray.storage.run_folder import RunFolder

_FAULTS_SHOWN = 8
# `evaluate` writes its episodes without the folder's lock, and a cache has locks of its own.
_WRITTEN_UNDER_LOCK = ("", "weights", "held_out", "analyses", "earlier")
_NOT_ARCHIVED = ("earlier", "resume", "swm_cache", "mlflow*", ".*")


def trained_digests(run: RunFolder, config: RunConfig) -> list[str]:
    """Of the weights of every stage."""
    names = (stage_named(config, stage).weights for stage in stages_of(config))
    return [run.weights_digest(name) for name in names if name]


def trained_config(run: RunFolder, evaluated: bool = False) -> RunConfig:
    config = run.config()
    if not run.finished.keys() >= {*stages_of(config)[: None if evaluated else -1]}:
        words = shlex.join(["--config", str(run.config_path), "--out", str(run.path)])
        raise InputError(
            f"{run.path}: has not finished training. Finish it with `swm-ray train {words}`"
        )
    return config


def check_accepts(run: RunFolder, config: RunConfig) -> None:
    """Refuse a config that changes what was computed, other than by a larger budget."""
    if not run.state_path.exists():
        check_empty(run.path, "a run")
    stages, faults = {stage.name: stage for stage in find_method(config.method).stages}, {}
    if (run.finished.keys() | run.started.keys()) - stages.keys():
        faults["method"] = f"  method is not {config.method} there"
    for name, stage in stages.items():
        done, now = run.finished.get(name), own_settings(config, name)
        before = done.settings if done else run.started.get(name, now)
        for key in sorted(before.keys() | now.keys()):
            old, new = (one.get(key, config.added.get(key)) for one in (before, now))
            extends = key == stage.budget and (not done or now[key] > before[key])
            if old != new and not extends:
                faults[key] = f"  {key} is {old} there, and {new} here"
    if faults:
        lines = list(faults.values())
        with suppress(InputError):  # the stored config may be missing or damaged
            if (preset := run.config().preset) != config.preset:
                lines.insert(0, f"  the preset is {preset} there, and {config.preset} here")
        if len(lines) > _FAULTS_SHOWN + 1:
            lines[_FAULTS_SHOWN:] = [f"  and {len(lines) - _FAULTS_SHOWN} more"]
        listed = "\n".join(lines)
        raise InputError(
            f"{run.path}: was computed with other settings:\n{listed}\nChoose another --out, "
            f"or resume it with --config {shlex.quote(str(run.config_path))}. "
            f"Only a larger {', '.join(budgets(config))} extends a run, and "
            "`swm-ray evaluate` measures it under other settings"
        )


@contextmanager
def claim(run: RunFolder, config: RunConfig, patience: float = 0) -> Iterator[None]:
    """Hold the folder for one command, and bring it in line with that command's config."""
    check_accepts(run, config)
    with held(run.path, patience):
        run.read_state()
        check_accepts(run, config)
        for name in _WRITTEN_UNDER_LOCK:
            remove_leftovers(run.path / name)
        _reopen_extended(run, config)
        run.save()
        write_bytes(run.config_path, config_text(config).encode())
        yield


def is_complete(run: RunFolder, config: RunConfig) -> bool:
    """Whether `train` with this config would have nothing left to compute or write."""
    done = {stage: record.settings for stage, record in run.finished.items()}
    wanted = {stage: own_settings(config, stage) for stage in stages_of(config)}
    written = run.results_path.exists() and run.report_path.exists()
    return done == wanted and written and not analyses_due(run, config)


def analyses_due(run: RunFolder, config: RunConfig) -> list[str]:
    """Those that `train` is to end with, and that the record lacks under these settings."""
    if not (analyst := find_method(config.method).analyst):
        return []
    made = read_analysis(run.path)["made"]
    return [
        part
        for part in config.flat()["analysis.after_training"]
        if made.get(part, {}).get("settings") != analyst.settings(config, part)
    ]


def _reopen_extended(run: RunFolder, config: RunConfig) -> None:
    """Mark the first stage with a larger budget, and all after it, as not finished."""
    stages = [stage for stage in stages_of(config) if stage in run.finished]
    grown = [s for s in stages if run.finished[s].settings != own_settings(config, s)]
    if grown:
        _archive(run)
        for stage in stages[stages.index(grown[0]) :]:
            run.started[stage] = run.finished.pop(stage).settings
        run.save()
    if stages_of(config)[-1] not in run.finished:
        for outdated in (run.results_path, run.analysis_path, run.report_path):
            outdated.unlink(missing_ok=True)
    for planned in find_method(config.method).stages:
        # Weights that are not trained come from a source that may be gone, and no budget changes.
        kept = planned.name in run.finished or (planned.restore and planned.name in run.started)
        if planned.weights and not kept:
            remove_bundle(run.weights(planned.weights))


def _archive(run: RunFolder) -> None:
    """Keep the run as it stands, as a run folder of its own."""
    number = 1
    while ((target := run.path / "earlier" / str(number)) / run.state_path.name).exists():
        number += 1
    if isinstance(target, BucketPath):
        _copy_in_bucket(target.parent.parent, target, last=run.state_path.name)
    else:
        partial, skipped = temporary_name(target), shutil.ignore_patterns(*_NOT_ARCHIVED)
        shutil.copytree(target.parents[1], partial, ignore=skipped, copy_function=_link_or_copy)
        while target.exists():  # a folder of the user's
            target = target.with_name(str(int(target.name) + 1))
        partial.rename(target)
    notice(f"Extending the run. Its state so far is kept in {target}")


def _copy_in_bucket(source: BucketPath, target: BucketPath, last: str) -> None:
    def kept(name: str) -> bool:
        return not any(fnmatch(part, one) for part in name.split("/") for one in _NOT_ARCHIVED)

    for names in (filter(kept, source.files().keys() - {last}), [last]):
        side_by_side(lambda name: (target / name).copy_from(source / name), names)


def _link_or_copy(source: str, target: str) -> None:
    """A link is as good as a copy, because files are only ever replaced by renaming."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
