"""The tables that people read, as plain text cells. Each names the rule behind its numbers."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from swm_ray.compare.bootstrap import Estimate
from swm_ray.compare.output.rules import (
    TITLES,
    improvement_rule,
    ranking_rule,
    score_rule,
    shown_aggregates,
)
from swm_ray.compare.published import NOTE
from swm_ray.compare.ranking import Comparison
from swm_ray.report.table import ABSENT, Table

_LONGEST_CAUSE = 300
_PROBES = {
    f"{target.title()}, {who}": f"probes/{target}/{who}/value"
    for target in ("goal", "action")
    for who in ("sparse", "dense", "majority")
}


def ranking_table(comparison: Comparison) -> Table:
    names, standings = shown_aggregates(comparison), comparison.standings
    formats = {
        name: _format(value for one in standings for value in one.estimates[name]) for name in names
    }
    total = Counter(entry.method for entry in comparison.entries)
    lost: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in comparison.unscored:
        lost[entry.method][entry.status] += 1

    def runs(method: str, used: int) -> str:
        others = [f"{count} {status}" for status, count in lost[method].items()]
        if unused := total[method] - used - lost[method].total():
            others.append(f"{unused} on other tasks")
        return f"{used} ({', '.join(others)})" if others else str(used)

    rows = [
        [
            str(one.rank or ABSENT),
            one.name,
            *(_estimate(one.estimates[name], formats[name], one.has_intervals) for name in names),
            runs(one.name, len(one.sample.scores)),
        ]
        for one in standings
    ]
    scored = {one.name for one in standings}
    rows += [
        [ABSENT, method, *[ABSENT] * len(names), runs(method, 0)]
        for method in total
        if method not in scored
    ]
    for row in comparison.published:
        values = [format(row.values[n], formats[n]) if n in row.values else ABSENT for n in names]
        rows.append([ABSENT, row.name, *values, ABSENT])
    rule = ranking_rule(comparison) + (f" {NOTE}" if comparison.published else "")
    header = ["Rank", "Method", *(TITLES[name] for name in names), "Runs"]
    return Table("Ranking", rule, header, rows, (1, len(header) - 1))


def improvement_table(comparison: Comparison) -> Table:
    title, (pairs, alone) = "Probability of improvement", comparison.shown_pairs
    rows = [
        [one.name, other.name, _estimate(chance, ".3f", one.has_intervals or other.has_intervals)]
        for one, other, chance in pairs
    ]
    if alone:
        rule = improvement_rule(comparison, f"the leader ({comparison.standings[0].name})")
        return Table(title, rule, ["Leader over", "Chance"], [row[1:] for row in rows], (0,))
    return Table(title, improvement_rule(comparison), ["Method", "Over", "Chance"], rows, (0, 1))


def task_table(comparison: Comparison) -> Table:
    scores: dict[str, dict[str, list[float]]] = {one.name: {} for one in comparison.standings}
    for entry in comparison.entries:
        if entry.score is not None:
            scores[entry.method].setdefault(entry.task, []).append(entry.score)
    tasks = sorted({task for own in scores.values() for task in own})
    formats = {t: _format(s for own in scores.values() for s in own.get(t, ())) for t in tasks}
    lines = [["Method", *tasks]]
    for method, own in scores.items():
        cells = {task: f"{fmean(own[task]):{formats[task]}} ({len(own[task])})" for task in own}
        lines.append([method, *(cells.get(task, ABSENT) for task in tasks)])
    for row in comparison.published:
        returns = (f"{row.returns[t]:.0f}" if t in row.returns else ABSENT for t in tasks)
        lines.append([row.name, *returns])
    if len(tasks) > len(lines) - 1:
        lines = [list(column) for column in zip(*lines, strict=True)]
        lines[0][0] = "Task"
    rule = f"Mean raw scores, with the number of seeds in brackets. {score_rule(comparison)}"
    return Table("Scores by task", rule, lines[0], lines[1:], (0,))


def probe_table(comparison: Comparison) -> Table:
    """Tables 6 and 7 of Sparse World Models, for runs that were analysed."""
    groups = defaultdict(list)
    for entry in comparison.entries:
        if entry.run and entry.run.metrics.keys() & _PROBES.values():
            groups[entry.task, entry.method].append(entry.run.metrics)
    every = [metrics for group in groups.values() for metrics in group]
    names = {title: name for title, name in _PROBES.items() if any(name in one for one in every)}

    def mean(group: list[dict[str, float]], name: str) -> str:
        values = [metrics[name] for metrics in group if name in metrics]
        return f"{fmean(values):.3f}" if values else ABSENT

    rows = [
        [method, task, *(mean(group, name) for name in names.values()), str(len(group))]
        for (task, method), group in sorted(groups.items(), key=lambda pair: pair[0][0])
    ]
    rule = "Held-out scores of linear probes, as means over the runs that have been analysed."
    return Table("Probes", rule, ["Method", "Task", *names, "Runs"], rows, (0, 1))


def unscored_table(comparison: Comparison) -> Table:
    rows = [
        [entry.method, entry.task, entry.seed, entry.status, _clipped(entry.cause)]
        for entry in comparison.unscored
    ]
    rule = f"These are in no aggregate. {score_rule(comparison)}"
    header = ["Method", "Task", "Seed", "Status", "Cause"]
    return Table("Runs without a score", rule, header, rows, (0, 1, 3, 4))


def _format(values: Iterable[float]) -> str:
    """One for a whole column, which shows four digits of its largest number."""
    size = max(map(abs, values), default=0) or 1
    if not 1e-4 <= size < 1e7:
        return ".3e"
    power = math.floor(math.log10(size))
    return f"z.{max(0, 3 - power) if power >= 0 else 2 - power}f"


def _estimate(estimate: Estimate, spec: str, interval: bool) -> str:
    value, low, high = (format(number, spec) for number in estimate)
    return f"{value} [{low}, {high}]" if interval else value


def _clipped(text: str) -> str:
    """Both ends, since a traceback names its cause last."""
    half = _LONGEST_CAUSE // 2
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:half]} ... {text[-half:]}"
