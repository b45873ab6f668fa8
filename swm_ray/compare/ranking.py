"""From paths to methods ranked by their aggregate over seeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath, reached
from swm_ray.compare import aggregates, coverage
from swm_ray.compare.bootstrap import Estimate, Sample, bootstrap
from swm_ray.compare.curve_tables import TableCurve, read_curves
from swm_ray.compare.direction import Mode
from swm_ray.compare.duplicates import drop_duplicates
from swm_ray.compare.endings import without_short_curves
from swm_ray.compare.entries import Entry, gather
from swm_ray.compare.phrases import some
from swm_ray.compare.protocols import protocol_warnings
from swm_ray.compare.published import Published, published_rows
from swm_ray.compare.scale import ScoreScale
from swm_ray.compare.score_tables.header import TableHints, parse_columns
from swm_ray.compare.sources import open_sources
from swm_ray.data.labels import label
from swm_ray.errors import InputError
from swm_ray.storage.downloads import on_disk

AGGREGATES = ("mean", "median", "iqm", "optimality_gap")
LEADERS = 12  # methods that are set against each other in pairs, and drawn
MAX_METHODS = 10_000
MAX_CELLS = 100_000  # methods times tasks

_ALL_PAIRS_UP_TO = 4


class CompareOptions(NamedTuple):
    metric: str | None = None
    mode: Mode | None = None
    rank_by: str = "mean"
    all_tasks: bool = False
    raw: bool = False
    published: bool = False
    seed: int = 0
    column: Sequence[str] | None = None  # each as ROLE=HEADING
    headings: str | None = None
    sheet: str | None = None
    curves: Sequence[str] | None = None  # tables of learning curves


@dataclass
class Standing:
    """A method that has a score."""

    name: str
    entries: dict[str, list[Entry]]  # those in its aggregates, by task
    sample: Sample
    estimates: dict[str, Estimate]
    rank: int | None = None

    @property
    def has_intervals(self) -> bool:
        return bool(self.sample.counts.max() > 1)

    @property
    def conditions(self) -> dict[str, str]:
        """The swept settings of its environments, such as their difficulty."""
        entry = next(iter(self.entries.values()))[0]
        settings = entry.run.settings if entry.run else {}
        return {key: repr(settings.get(key)) for key in entry.swept if key.startswith("env.")}


class Pair(NamedTuple):
    first: Standing
    second: Standing
    probability: Estimate  # that a run of the first is the better one


class Comparison(NamedTuple):
    options: CompareOptions
    scale: ScoreScale
    entries: list[Entry]
    tasks: list[str]  # those in any aggregate
    standings: list[Standing]  # best first
    pairs: list[Pair]
    published: list[Published]
    warnings: list[str]
    table_curves: Sequence[TableCurve] = ()

    @property
    def shown_pairs(self) -> tuple[list[Pair], bool]:
        """The pairs that tables and figures show, and whether they are the leader's alone.

        If a sweep varied both conditions and methods, like is set against like.
        """
        if len(self.standings) <= _ALL_PAIRS_UP_TO:
            return self.pairs, False
        alike = [pair for pair in self.pairs if pair.first.conditions == pair.second.conditions]
        if 0 < len(alike) < len(self.pairs):
            return alike, False
        return [pair for pair in self.pairs if pair.first is self.standings[0]], True

    @property
    def has_intervals(self) -> bool:
        return any(one.has_intervals for one in self.standings)

    @property
    def unscored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.score is None]

    @property
    def normalised(self) -> bool:
        return bool(self.tasks) and all(map(self.scale.is_normalised, self.tasks))


def compare(paths: Sequence[AnyPath], options: CompareOptions) -> Comparison:
    sources = open_sources(paths)
    columns = parse_columns(options.column or ())
    request = TableHints(
        options.metric, bool(options.metric), columns, options.headings, options.sheet
    )
    metric, gathered = gather(sources, request, options.mode)
    entries, repeats = drop_duplicates(without_short_curves(gathered, sources.warnings))
    scale, cells = ScoreScale(metric, options.raw), _cells(entries)
    every = sorted({task for own in cells.values() for task in own})
    _check_size(len(cells), len(every))
    # In a sweep every setting was meant to have every task, so one that lacks some drops none.
    is_sweep = len(sources.sweeps) == 1 and not (sources.runs or sources.tables)
    whole = options.all_tasks or (is_sweep and len(every) in map(len, cells.values()))
    shared = [] if whole else [t for t in every if all(t in own for own in cells.values())]
    tasks = shared or every
    published = _published(tasks, scale) if options.published else []

    used = {
        method: {task: own[task] for task in tasks if task in own} for method, own in cells.items()
    }
    standings = [_standing(method, own, scale, options.seed) for method, own in used.items()]
    pruned = {entry.method for entry in entries if entry.status == "pruned"}
    _rank(standings, len(tasks), pruned, options.rank_by, metric.mode)
    warnings = [
        *sources.warnings,
        *repeats,
        *coverage.seed_warnings(used, entries),
        *coverage.task_warnings(cells, every, shared),
        *coverage.scale_warnings(used, tasks, scale),
        *protocol_warnings(gathered, timed="seconds" in (metric.name or "")),
        *coverage.published_warnings(entries if published else []),
    ]
    pairs = list(_pairs(standings[:LEADERS], scale, options.seed))
    curves = [curve for name in options.curves or () for curve in _table_curves(name, tasks)]
    return Comparison(
        options, scale, entries, tasks, standings, pairs, published, [*map(label, warnings)], curves
    )


def _table_curves(name: str, tasks: Sequence[str]) -> list[TableCurve]:
    with on_disk(reached(name)) as file:
        curves = [curve for curve in read_curves(file) if any(map(curve.is_of, tasks))]
    if not curves:
        raise InputError(f"--curves: {name}: has no curve of {some(tasks) or 'a compared task'}")
    return [curve._replace(table=name) for curve in curves]


def _cells(entries: Sequence[Entry]) -> dict[str, dict[str, list[Entry]]]:
    cells: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
    for entry in entries:
        if entry.score is not None:
            cells[entry.method].setdefault(entry.task, []).append(entry)
    return dict(cells)


def _check_size(methods: int, tasks: int) -> None:
    if methods > MAX_METHODS or methods * tasks > MAX_CELLS:
        raise InputError(
            f"the sources name {methods:,} methods and {tasks:,} tasks. The limits are "
            f"{MAX_METHODS:,} methods, and {MAX_CELLS:,} for both multiplied. Check that the "
            "seeds of one method share its name, or compare fewer"
        )


def _published(tasks: Sequence[str], scale: ScoreScale) -> list[Published]:
    others = [task for task in tasks if not scale.is_normalised(task)]
    if others or not tasks:
        raise InputError(
            "--published: those rows are human-normalised returns on Atari100k's games, unlike "
            f"the scores on {some(others) or 'no task'}. Drop the flag, or compare such runs alone"
        )
    return published_rows(tasks)


def _sample(entries: Sequence[Sequence[Entry]], scale: ScoreScale, sign: int = 1) -> Sample:
    return Sample([[sign * scale.of_entry(entry) for entry in task] for task in entries])


def _standing(name: str, entries: dict[str, list[Entry]], scale: ScoreScale, seed: int) -> Standing:
    sample = _sample(list(entries.values()), scale)

    def statistic(weights: NDArray) -> NDArray:
        return np.column_stack(
            [
                aggregates.mean(sample, weights),
                aggregates.median(sample, weights),
                aggregates.interquartile_mean(sample, weights),
                aggregates.optimality_gap(sample, weights, scale.metric.mode == "min"),
            ]
        )

    estimates = dict(zip(AGGREGATES, bootstrap(statistic, sample, seed=seed), strict=True))
    return Standing(name, entries, sample, estimates)


def _rank(standings: list[Standing], tasks: int, pruned: set[str], by: str, mode: Mode) -> None:
    """Ties share a rank. A method gets none, and comes after the others, if it lacks a task or
    had a seed pruned, which leaves its better seeds alone.
    """

    def is_whole(standing: Standing) -> bool:
        return len(standing.entries) == tasks and standing.name not in pruned

    sign = 1 if mode == "min" or by == "optimality_gap" else -1
    standings.sort(key=lambda one: (not is_whole(one), sign * one.estimates[by].value))
    ranks: dict[float, int] = {}
    for place, standing in enumerate(standings, 1):
        if is_whole(standing):
            standing.rank = ranks.setdefault(standing.estimates[by].value, place)


def _pairs(standings: Sequence[Standing], scale: ScoreScale, seed: int) -> Iterator[Pair]:
    sign = -1 if scale.metric.mode == "min" else 1
    for first, second in combinations(standings, 2):
        if tasks := [task for task in first.entries if task in second.entries]:
            one, other = (
                _sample([standing.entries[task] for task in tasks], scale, sign)
                for standing in (first, second)
            )
            (probability,) = bootstrap(aggregates.Improvement(one, other), one, other, seed=seed)
            yield Pair(first, second, probability)
