"""Plots as SVG."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # methods name their plots, and every command loads the methods
    from matplotlib.axes import Axes

Points = Sequence[tuple[float, float]]

_GREY = "#777777"
COLOURS = ("#1f6fb2", "#d9730d", "#3a8a4c", _GREY)
BASELINES = ("random actions", "chance", "no change")  # labels whose lines are dashed
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "0"}


class Plot(NamedTuple):
    title: str
    x_label: str
    lines: Mapping[str, Points]
    scale: str = "linear"  # or "log", or "share" for an axis from 0 to 1


@contextmanager
def drawn(title: str, x_label: str) -> Iterator[tuple["Axes", io.BytesIO]]:
    """Axes in the report's style, and the file that holds their SVG afterwards."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):  # type: ignore[arg-type]
        figure, file = Figure(figsize=(3.6, 2.5), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
        axes.set_xlabel(x_label)
        axes.grid(alpha=0.25)
        yield axes, file
        if len(axes.get_legend_handles_labels()[1]) > 1:
            figure.legend(loc="outside lower center", ncols=3, frameon=False, handlelength=1.2)
        figure.savefig(file, format="svg", metadata={"Date": None})


def draw(plot: Plot) -> bytes:
    from matplotlib.ticker import LogFormatter, MaxNLocator

    with drawn(plot.title, plot.x_label) as (axes, file):
        for (label, points), colour in zip(plot.lines.items(), COLOURS, strict=False):
            style: dict[str, Any] = {"color": colour, "marker": "o" if len(points) <= 20 else None}
            if label in BASELINES:
                style = {"color": _GREY, "linestyle": "--", "marker": "_"}
            axes.plot(*zip(*points, strict=True), label=label, ms=3, **style)
        values = [y for points in plot.lines.values() for _, y in points]
        if plot.scale == "log" and max(values) > 10 * min(values) > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))
        if plot.scale == "share":
            axes.set_ylim(-0.03, 1.03)
        whole = all(float(x).is_integer() for points in plot.lines.values() for x, _ in points)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1))
    return file.getvalue()
