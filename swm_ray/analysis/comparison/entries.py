"""Every run, trial and table row as one entry, whether or not it has a score."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from swm_ray.analysis.comparison.games import game_of
from swm_ray.analysis.comparison.metric import Metric, Mode, choose_metric
from swm_ray.analysis.comparison.naming import name_runs, name_trials
from swm_ray.analysis.comparison.runs import Run, is_run
from swm_ray.analysis.comparison.sources import Sources
from swm_ray.config.section import flatten
from swm_ray.data.files import DamagedError
from swm_ray.data.labels import label, label_key
from swm_ray.data.sweep_folder import SweepFolder, TrialRecord
from swm_ray.errors import InputError


@dataclass(frozen=True)
class Entry:
    method: str
    task: str
    seed: str
    source: str
    score: float | None = None  # as measured, before any normalising
    status: str = "finished"
    cause: str = ""  # of a missing score
    run: Run | None = None
    swept: frozenset[str] = frozenset()
    from_table: bool = False


class Gathered(NamedTuple):
    metric: Metric
    entries: list[Entry]


def gather(sources: Sources, metric_name: str | None, mode: Mode | None) -> Gathered:
    sweeps = sources.sweeps
    opened = [[_open_trial(sweep, trial) for trial in sweep.trials] for sweep in sweeps]
    finished = [run for runs in opened for run in runs if isinstance(run, Run)]
    metric = choose_metric(metric_name, mode, sweeps, finished, sources.runs)

    entries = []
    in_sweeps = {(s.path / trial.name).resolve() for s in sweeps for trial in s.trials}
    loose = [run for run in sources.runs if run.path.resolve() not in in_sweeps]
    for sweep, runs, names in zip(sweeps, opened, name_trials(sweeps, not loose), strict=True):
        for trial, run, name in zip(sweep.trials, runs, names, strict=True):
            entries.append(_trial_entry(sweep.path / trial.name, trial, run, name, metric))
    for run, name in zip(loose, name_runs(loose), strict=True):
        entries.append(_scored(Entry(name, run.env, str(run.seed), str(run.path)), run, metric))
    sources.warnings.extend(
        f"Duplicate: {run.path} is a trial of a sweep that is named too, and counts once"
        for run in sources.runs
        if run not in loose
    )

    rows = list(_table_entries(sources))
    taken = {row.method for row in rows}
    entries = [replace(e, method=f"{e.method} (runs)") if e.method in taken else e for e in entries]
    return Gathered(metric, _tidied([*entries, *rows]))


def _open_trial(sweep: SweepFolder, trial: TrialRecord) -> Run | str | None:
    """A finished trial's run, or why it cannot be read."""
    path = sweep.path / trial.name
    completed_by_hand = trial.status == "pruned" and (path / "results.json").exists()
    if trial.status != "finished" and not completed_by_hand:
        return None
    try:
        if is_run(path) and (run := Run(path)).results:
            return run
    except DamagedError as error:
        return str(error)
    return "its results.json or config.yaml is gone"


def _trial_entry(
    path: Path, trial: TrialRecord, run: Run | str | None, method: str, metric: Metric
) -> Entry:
    swept = frozenset(flatten(trial.settings))
    entry = Entry(method, trial.env, str(trial.seed), str(path), swept=swept)
    if isinstance(run, Run):
        return _scored(entry, run, metric)
    if run is None:
        return replace(entry, status=trial.status, cause=trial.error or "")
    return replace(entry, status="unreadable", cause=run)


def _scored(entry: Entry, run: Run, metric: Metric) -> Entry:
    if not run.results:
        return replace(entry, status="unfinished", cause="it has no results.json yet")
    score = run.metrics.get(metric.name or "", math.nan)
    if not math.isfinite(score):
        return replace(entry, status="unscored", cause=f"it has no value of {metric.name}")
    return replace(entry, score=float(score), run=run)


def _table_entries(sources: Sources) -> Iterator[Entry]:
    methods: dict[str, str] = {}
    for path, rows in sources.tables.items():
        lines: dict[tuple[str, str, str], int] = {}
        keys = {task: _task_key(task) for task in {row.task for row in rows}}
        for line, written, task, seed, score in rows:
            method = methods.setdefault(label_key(written), written)
            if (first := lines.setdefault((method, keys[task], seed), line)) != line:
                raise InputError(
                    f"{path}: lines {first} and {line} both give seed {seed} of '{method}' on "
                    f"{task}. Keep one final score for each run"
                )
            status, cause = (
                ("unscored", "its cell holds none") if score is None else ("finished", "")
            )
            source = f"{path}:{line}"
            yield Entry(method, task, seed, source, score, status, cause, from_table=True)


def _task_key(task: str) -> str:
    return f"atari/{game}" if (game := game_of(task)) else label_key(task)


def _tidied(entries: Sequence[Entry]) -> list[Entry]:
    """With one name for each task, and with text that is safe to print."""
    spellings: dict[str, str] = {}
    tasks = {}
    for task in dict.fromkeys(entry.task for entry in entries):
        key = _task_key(task)
        tasks[task] = spellings.setdefault(key, key if game_of(task) else label(task))
    return [
        replace(
            entry,
            method=label(entry.method),
            task=tasks[entry.task],
            source=label(entry.source),
            cause=label(entry.cause),
        )
        for entry in entries
    ]
