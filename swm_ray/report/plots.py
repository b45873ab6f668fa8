"""Line plots as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

Points = Sequence[tuple[float, float]]

_COLOURS = ("#1f6fb2", "#d9730d", "#3a8a4c", "#777777")
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "0"}


class Plot(NamedTuple):
    title: str
    x_label: str
    lines: Mapping[str, Points]
    scale: str = "linear"  # or "log", or "share" for an axis from 0 to 1


def draw(plot: Plot) -> bytes:
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.6, 2.5), layout="constrained")
        axes = figure.subplots()
        for (label, points), colour in zip(plot.lines.items(), _COLOURS, strict=False):
            marker = "o" if len(points) <= 20 else None
            axes.plot(*zip(*points, strict=True), label=label, color=colour, marker=marker, ms=3)
        values = [y for points in plot.lines.values() for _, y in points]
        if plot.scale == "log" and max(values) > 10 * min(values) > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))
        if plot.scale == "share":
            axes.set_ylim(-0.03, 1.03)
        whole = all(float(x).is_integer() for points in plot.lines.values() for x, _ in points)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1))
        axes.set_title(plot.title, loc="left", fontweight="bold", fontsize=10)
        axes.set_xlabel(plot.x_label)
        axes.grid(alpha=0.25)
        if len(plot.lines) > 1:
            figure.legend(loc="outside lower center", ncols=3, frameon=False, handlelength=1.2)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
