"""Which figures a comparison has."""

import warnings
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from matplotlib.figure import Figure

from swm_ray.compare.bootstrap import Estimate
from swm_ray.compare.curves import Curves, profiles, table_bands
from swm_ray.compare.output.drawing import Panel, Row, draw_bands, draw_intervals, saved, style
from swm_ray.compare.output.rules import TITLES, score_title, shown_aggregates
from swm_ray.compare.ranking import LEADERS, Comparison

_MOST_ROWS = 30
_MOST_PANELS = 32
_LONGEST_TITLE = 24
_LONG_TAIL = 4  # times the human score
_RETURNS = {"held_out/return": "Evaluation return", "train/return": "Training return"}
_TRAINING = {
    "sae/held_out_explained_variance": "SAE explained variance, held out",
    "dynamics/held_out_rollout_error": "Rollout error, held out (1 = no change)",
}
_BANDS = "Lines are means over seeds and tasks. With several seeds, a band shows the interval."


class Drawn(NamedTuple):
    name: str
    title: str
    caption: str
    files: dict[str, bytes]  # by ending


Planned = tuple[str, str, str, Figure]


def figures(comparison: Comparison) -> tuple[list[Drawn], list[str]]:
    """The figures that there are data for, and warnings of what they lack."""
    if not comparison.standings:
        return [], []
    curves = Curves(comparison, comparison.standings[:LEADERS])
    with style(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        planned = [*_intervals(comparison), *_bands(comparison, curves)]
        drawn = [Drawn(name, title, text, saved(one)) for name, title, text, one in planned]
    faults = dict.fromkeys(
        "The PDF figures' font lacks some characters of the names. The SVG figures have them"
        if "missing from font" in str(one.message)
        else f"While drawing: {one.message}"
        for one in caught
        if one.category is UserWarning
    )
    return drawn, [*curves.warnings, *faults]


def _leading(comparison: Comparison, most: int) -> str:
    count = len(comparison.standings)
    return f" Drawn: the leading {most} of {count} methods." if count > most else ""


def _intervals(comparison: Comparison) -> Iterator[Planned]:
    names, standings = shown_aggregates(comparison), comparison.standings
    rows = [
        Row(one.name, place, [one.estimates[name] for name in names])
        for place, one in enumerate(standings[:_MOST_ROWS])
    ]
    bars = ", and bars their intervals" * comparison.has_intervals
    caption = f"Dots are estimates{bars}.{_leading(comparison, _MOST_ROWS)}"
    for row in comparison.published:
        points = {name: Estimate(value, value, value) for name, value in row.values.items()}
        rows.append(Row(row.name, None, [points.get(name) for name in names]))
    if comparison.published:
        caption += " Hollow diamonds are published figures, which have no intervals."
    figure = draw_intervals([TITLES[name] for name in names], rows, score_title(comparison))
    yield "aggregates", "Aggregates", caption, figure

    pairs, alone = comparison.shown_pairs
    if pairs:
        places = {one.name: place for place, one in enumerate(standings)}
        rows = [
            Row(other.name if alone else f"{one.name}\nover {other.name}", places[other.name], [p])
            for one, other, p in pairs
        ]
        title = "The leader over each other method" if alone else ""
        figure = draw_intervals([title], rows, "probability of improvement", even=0.5)
        caption = "At the dashed line, neither is ahead." + _leading(comparison, LEADERS)
        yield "improvement", "Probability of improvement", caption, figure


def _bands(comparison: Comparison, curves: Curves) -> Iterator[Planned]:
    leaders, rest = comparison.standings[:LEADERS], _leading(comparison, LEADERS)
    methods = [one.name for one in leaders]
    lower = comparison.scale.metric.mode == "min"
    tailed = comparison.normalised and max(one.sample.scores.max() for one in leaders) > _LONG_TAIL
    profile = Panel(
        "",
        profiles(comparison, leaders),
        score_title(comparison) + (" (logarithmic beyond 2)" if tailed else ""),
        f"share of runs {'below' if lower else 'above'} that score",
        "symlog" if tailed else "linear",
        share=True,
        steps="pre" if lower else "post",
    )
    caption = f"A method is better wherever its line is higher. Tasks weigh equally.{rest}"
    yield "profiles", "Performance profiles", caption, draw_bands([profile], methods)

    unit = "human-normalised return" if comparison.normalised else "return"
    learning = [
        *(Panel(t, curves.learning(n), "agent steps", unit) for n, t in _RETURNS.items()),
        *(Panel(title, curves.learning(name), "updates") for name, title in _TRAINING.items()),
    ]
    if panels := [panel for panel in learning if panel.bands]:
        caption = f"{_BANDS} Each covers the steps that all of its runs reached.{rest}"
        yield "learning", "Learning curves", caption, draw_bands(panels, methods)

    if len(comparison.tasks) > 1 or comparison.table_curves:
        yield from _by_task(comparison, curves, methods)

    costs = [
        Panel(f"Success by {cost}", bands, f"mean {cost} an episode", "success", "log", share=True)
        for cost in ("seconds", "token_ops")
        if (bands := curves.success(cost))
    ]
    if costs:
        devices = {str(e.run.results.get("device")) for e in comparison.entries if e.run}
        timed = f"Seconds are from {' and '.join(sorted(devices))}."
        caption = f"One point for each number of plans. {_BANDS} {timed}{rest}"
        yield "cost", "Success against compute", caption, draw_bands(costs, methods)


def _by_task(comparison: Comparison, curves: Curves, methods: list[str]) -> Iterator[Planned]:
    tasks = comparison.tasks[:_MOST_PANELS]
    ours = {title: [curves.learning(n, task) for task in tasks] for n, title in _RETURNS.items()}
    title = max(ours, key=lambda title: any(ours[title]))
    theirs = [table_bands(comparison, task) for task in tasks]
    panels = []
    for number, (task, other) in enumerate(zip(tasks, theirs, strict=True)):
        kind = next((kind for kind in (title, *ours) if ours[kind][number]), title)
        unit = "return" if kind == title else kind.lower()
        if bands := ours[kind][number] | other:
            panels.append(Panel(_short(task), bands, "agent steps", unit))
    caption = f"{title}, not normalised."
    caption += " A table's band is the one it gives, or else spans its seeds." * any(theirs)
    caption += f" The first {len(tasks)} tasks." if len(tasks) < len(comparison.tasks) else ""
    if panels:
        figure = draw_bands(panels, [*methods, *dict.fromkeys(chain(*theirs))])
        caption += _leading(comparison, LEADERS)
        yield "learning_by_task", "Learning curves by task", caption, figure


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_TITLE else f"…{name[1 - _LONGEST_TITLE :]}"
