"""Every run, trial and table row as one entry, whether or not it has a score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.compare.direction import Mode, direction
from swm_ray.compare.games import game_of
from swm_ray.compare.metric import NORMALISED, Metric, choose_metric, metric_of_runs
from swm_ray.compare.naming import name_runs, name_trials
from swm_ray.compare.runs import Run, is_run
from swm_ray.compare.score_tables import ScoreTable, read_scores
from swm_ray.compare.score_tables.header import TableHints
from swm_ray.compare.score_tables.rows import Score
from swm_ray.compare.sources import Sources
from swm_ray.config.section import flatten
from swm_ray.data.labels import label, label_key
from swm_ray.errors import InputError
from swm_ray.storage.downloads import on_disk
from swm_ray.storage.files import DamagedError
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord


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
    normalised: bool = False  # already, so that it is no game's own score
    step: float | None = None  # at which a table's curve ends


class Gathered(NamedTuple):
    metric: Metric
    entries: list[Entry]


def gather(sources: Sources, request: TableHints, mode: Mode | None) -> Gathered:
    sweeps = sources.sweeps
    opened = [[_open_trial(sweep, trial) for trial in sweep.trials] for sweep in sweeps]
    finished = [run for runs in opened for run in runs if isinstance(run, Run)]
    request = request._replace(
        metric=metric_of_runs(request.metric, sweeps, finished, sources.runs)
    )
    tables = _read_tables(sources, request)
    metric = choose_metric(request.metric, mode, sweeps, tables)
    if not mode and metric.name and direction(metric.name) not in (None, metric.mode):
        sources.warnings.append(
            f"Direction: a source ranks {metric.name} by {metric.mode}, against what the name "
            "says, and so does this comparison. --mode decides"
        )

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

    rows = list(_table_entries(tables))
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
    path: AnyPath, trial: TrialRecord, run: Run | str | None, method: str, metric: Metric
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
    return replace(entry, score=float(score), run=run, normalised=metric.name == NORMALISED)


def _read_tables(sources: Sources, request: TableHints) -> dict[AnyPath, ScoreTable]:
    tables = {}
    for path in sources.tables:
        with on_disk(path) as file:
            tables[path] = read_scores(file, request)
    for role, headings in request.columns.items():
        if headings and not any({*headings} <= table.mapped for table in tables.values()):
            raise InputError(
                f"--column {role}: no table has {' and '.join(map(repr, headings))}. "
                "Give a column's heading as the table spells it"
            )
    sources.warnings.extend(f"{path}: {note}" for path in tables for note in tables[path].notes)
    return tables


def _table_entries(tables: Mapping[AnyPath, ScoreTable]) -> Iterator[Entry]:
    methods: dict[str, str] = {}
    for path, table in tables.items():
        firsts: dict[tuple[str, str, str], Score] = {}
        keys = {task: _task_key(task) for task in {row.task for row in table.scores}}
        # Our own scores.csv may hold both kinds, and marks them.
        all_normalised = table.metric == NORMALISED and not table.mode
        for row in table.scores:
            method = methods.setdefault(label_key(row.method), row.method)
            if row.score is not None:
                first = firsts.setdefault((method, keys[row.task], row.seed), row)
                if first is not row:
                    raise InputError(
                        f"{path}: lines {first.line} and {row.line} both give seed {row.seed} of "
                        f"'{method}' on {row.task}. Keep one final score for each run, or name "
                        "what tells them apart with --column method=HEADING or task=HEADING"
                    )
            yield Entry(
                *(method, row.task, row.seed, f"{path}:{row.line}"),
                *(row.score, row.status, row.cause),
                from_table=True,
                normalised=row.normalised or all_normalised,
                step=row.step,
            )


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
