"""The method that each run and each trial counts toward."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from swm_ray.compare.phrases import spelled
from swm_ray.compare.runs import Run
from swm_ray.config.cards import is_shipped
from swm_ray.config.resolve import resolve
from swm_ray.config.section import flatten
from swm_ray.errors import InputError
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord

_DEFAULT = "default"


def name_runs(runs: Sequence[Run]) -> list[str]:
    """By the keys in which they differ, other than through their cards and presets."""
    defaults = _defaults(runs)
    parts: list[dict[str, str]] = [{} for _ in runs]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [spelled(run.settings.get(key, _DEFAULT)) for run in runs]
        if key not in ("method", "preset"):
            relative = [
                _DEFAULT if value == spelled(defaults[run].get(key, _DEFAULT)) else value
                for run, value in zip(runs, values, strict=True)
            ]
            # Both tell apart the runs of one task. The one with fewer values joins more tasks.
            values = min(values, relative, key=lambda spellings: len(set(spellings)))
        if len(set(values)) > 1:
            for run, part, value in zip(runs, parts, values, strict=True):
                if key in run.settings:
                    part[key] = value
    names = []
    for run, part in zip(runs, parts, strict=True):
        shown = {key: value for key, value in part.items() if value != _DEFAULT} or part
        names.append(", ".join(map("=".join, shown.items())) or run.config["method"])
    return names


def name_trials(sweeps: Sequence[SweepFolder], alone: bool) -> list[list[str]]:
    """By their swept settings, after the sweep's name unless it is the only source of runs.

    Sweeps of one name pool their trials if none is in both, as when the second adds seeds.
    """
    exact = {_settings(trial, rounded=False) for sweep in sweeps for trial in sweep.trials}
    short = {_settings(trial, rounded=True) for sweep in sweeps for trial in sweep.trials}
    titles = [_title(sweep, sweeps) for sweep in sweeps]
    titled = not alone or len(set(titles)) > 1
    names = []
    for sweep, title in zip(sweeps, titles, strict=True):
        settings = [_settings(trial, rounded=len(short) == len(exact)) for trial in sweep.trials]
        names.append([f"{title}: {one}" if one and titled else one or title for one in settings])
    return names


def _settings(trial: TrialRecord, rounded: bool) -> str:
    return ", ".join(
        f"{key}={spelled(float(f'{value:.4g}') if rounded and isinstance(value, float) else value)}"
        for key, value in sorted(flatten(trial.settings).items())
    )


def _title(sweep: SweepFolder, sweeps: Sequence[SweepFolder]) -> str:
    namesakes = [other for other in sweeps if other.name == sweep.name]
    cells = [
        {(_settings(trial, rounded=False), trial.env, trial.seed) for trial in other.trials}
        for other in namesakes
    ]
    if len(set().union(*cells)) == sum(map(len, cells)):
        return sweep.name
    distinct = len({other.path.name for other in namesakes}) == len(namesakes)
    return sweep.path.name if distinct else str(sweep.path)


def _defaults(runs: Sequence[Run]) -> dict[Run, Mapping[str, Any]]:
    """What each run's card and preset would have set."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.config["env.name"], run.config["method"], run.config["preset"]].append(run)
    defaults: dict[Run, Mapping[str, Any]] = {}
    for (env, method, preset), members in groups.items():
        # A user's own card is not stored. What all its runs agree on stands in for it.
        values = _shipped(env, method, preset) or {
            key: value
            for key, value in members[0].settings.items()
            if all(run.settings.get(key) == value for run in members)
        }
        defaults.update(dict.fromkeys(members, values))
    return defaults


def _shipped(env: str, method: str, preset: str) -> dict[str, Any] | None:
    if not is_shipped(env):
        return None
    try:
        return resolve(env, settings=[("method", method), ("preset", preset)]).flat()
    except InputError:  # a user's card that borrows a shipped one's name
        return None
