"""A comparison as CSV, with every digit, for spreadsheets and scripts."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from swm_ray.compare.output.rules import improvement_rule, ranking_rule, score_rule
from swm_ray.compare.published import NOTE
from swm_ray.compare.ranking import AGGREGATES, Comparison

Row = Sequence[str | float | None]


def sheets(comparison: Comparison) -> dict[str, bytes]:
    files = {"ranking.csv": _csv(_ranking(comparison)), "scores.csv": _csv(_scores(comparison))}
    if comparison.pairs:
        files["improvement.csv"] = _csv(_improvement(comparison))
    return files


def _ranking(comparison: Comparison) -> Iterator[Row]:
    numbers = [name + part for name in AGGREGATES for part in ("", "_low", "_high")]
    yield ["rank", "method", *numbers, "tasks", "runs", "unscored", "rule"]
    rule, lost = ranking_rule(comparison), Counter(entry.method for entry in comparison.unscored)
    for one in comparison.standings:
        values = [
            value if one.has_intervals or not place else None
            for name in AGGREGATES
            for place, value in enumerate(one.estimates[name])
        ]
        counts = len(one.entries), len(one.sample.scores), lost[one.name]
        yield [one.rank, one.name, *values, *counts, rule]
    scored = {one.name for one in comparison.standings}
    for method, count in lost.items():
        if method not in scored:
            yield [None, method, *[None] * len(numbers), 0, 0, count, rule]
    for row in comparison.published:
        values = [row.values.get(name) for name in numbers]
        yield [None, row.name, *values, len(comparison.tasks), None, None, NOTE]


def _scores(comparison: Comparison) -> Iterator[Row]:
    yield ["method", "task", "seed", "score", "normalised", "status", "cause", "source", "rule"]
    rule, scale = score_rule(comparison), comparison.scale
    for one in comparison.entries:
        converted = one.score is not None and scale.is_normalised(one.task)
        scores = one.score, scale.of_entry(one) if converted else None
        yield [one.method, one.task, one.seed, *scores, one.status, one.cause, one.source, rule]


def _improvement(comparison: Comparison) -> Iterator[Row]:
    yield ["method", "over", "probability", "low", "high", "rule"]
    rule = improvement_rule(comparison)
    for first, second, (value, low, high) in comparison.pairs:
        interval = (low, high) if first.has_intervals or second.has_intervals else (None, None)
        yield [first.name, second.name, value, *interval, rule]


def _csv(rows: Iterable[Row]) -> bytes:
    file = io.StringIO()
    # Quotes keep a cell whole where the spreadsheet splits at semicolons too.
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return file.getvalue().encode()


def _inert(cell: str | float | None) -> str | float | None:
    """A spreadsheet runs text that starts as a formula does, unless an apostrophe leads."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
