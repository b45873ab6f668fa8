"""Interval plots and plots of bands, which stay legible with many methods and long names."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from swm_ray.compare.bootstrap import Estimate
from swm_ray.compare.curves import Band
from swm_ray.report.plots import STYLE

_COLOURS = (
    *("#1f6fb2", "#d9730d", "#3a8a4c", "#c23b4b", "#7b52ab", "#17a2b0"),
    *("#8c5a3c", "#d86fb5", "#9a9a1e", "#14324f", "#e0b000", "#6fbf73"),
)
_DASHES = ("-", "--", "-.")
_SOLID = 4  # methods, after which colour alone is too little to tell lines apart
_GREY = "#666666"
_WIDTH, _PANEL, _LINE, _CHARACTER = 9.0, 1.7, 0.14, 0.07  # inches
_NAME_WIDTH, _NAME_LINES = 60, 4
_NAME_SIZE = 8
_TEXT = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "pdf.fonttype": 42}


class Row(NamedTuple):
    name: str
    place: int | None  # in the ranking, which decides the colour. None: published
    estimates: Sequence[Estimate | None]  # one for each panel


class Panel(NamedTuple):
    title: str
    bands: Mapping[str, Band]
    x_label: str
    y_label: str = ""
    x_scale: Literal["linear", "log", "symlog"] = "linear"
    share: bool = False
    steps: Literal["pre", "post"] | None = None


def style() -> AbstractContextManager[None]:
    """Figures are made and saved under this."""
    return rc_context(STYLE | _TEXT)  # type: ignore[arg-type]


def draw_intervals(
    titles: Sequence[str], rows: Sequence[Row], x_label: str, even: float | None = None
) -> Figure:
    """With `even`, the axis runs from 0 to 1 and a line marks that value."""
    names = [_wrapped(row.name) for row in rows]
    pitch = 0.12 + _LINE * max(name.count("\n") + 1 for name in names)
    longest = max(len(line) for name in names for line in name.split("\n"))
    width = max(_WIDTH, _CHARACTER * longest + _PANEL * len(titles))
    figure = Figure(figsize=(width, 0.95 + pitch * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for y, row in enumerate(rows):
            if (estimate := row.estimates[index]) is None:
                continue
            if row.place is None:
                axes.plot(estimate.value, y, "D", color=_GREY, fillstyle="none", ms=5)
            else:
                colour = _COLOURS[row.place % len(_COLOURS)]
                axes.hlines(y, estimate.low, estimate.high, colour, lw=7, alpha=0.4)
                axes.plot(estimate.value, y, "o", color=colour, ms=5)
        if even is not None:
            axes.axvline(even, color=_GREY, lw=0.8, ls="--")
            axes.set_xlim(-0.02, 1.02)
        axes.xaxis.set_major_locator(MaxNLocator(3 if len(titles) > 1 else 5))
        axes.tick_params(axis="y", length=0)
        _dress(axes, title)
    panels[0].set_yticks(range(len(rows)), names, fontsize=_NAME_SIZE)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    if len(panels) == 1:
        panels[0].set_xlabel(x_label)
    else:
        figure.supxlabel(x_label, x=0.99, ha="right", fontsize=9)
    return figure


def draw_bands(panels: Sequence[Panel], methods: Sequence[str]) -> Figure:
    """`methods` is the ranking, so that each keeps its colour from figure to figure."""
    columns = len(panels) if len(panels) <= 2 else 3 if len(panels) <= 9 else 4
    rows = math.ceil(len(panels) / columns)
    drawn = [name for name in methods if any(name in panel.bands for panel in panels)]
    names = [_wrapped(name) for name in drawn]
    across = min(len(names), 4 if max(map(len, names)) <= 22 else 2)
    lines = math.ceil(len(names) / across) * (max(name.count("\n") for name in names) + 1.3)
    height = rows * {1: 3.4, 2: 3.1}.get(columns, 1.9) + _LINE * lines + 0.2
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        _fill(axes, panel, methods)
        if index + columns >= len(panels):
            axes.set_xlabel(panel.x_label)
        if index % columns == 0 or panel.y_label != panels[index - 1].y_label:
            axes.set_ylabel(panel.y_label)
    handles = [Line2D([], [], **_pen(methods.index(name))) for name in drawn]
    legend = figure.legend(
        handles,
        ["-"] * len(names),
        loc="outside lower center",
        ncols=across,
        frameon=False,
        fontsize=_NAME_SIZE,
    )
    # Set afterwards, because a legend leaves out a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return figure


def saved(figure: Figure) -> dict[str, bytes]:
    """By file ending. No dates are stored, so the same comparison gives the same bytes."""
    files = {}
    for ending, date in (("svg", "Date"), ("pdf", "CreationDate")):
        file = io.BytesIO()
        figure.savefig(file, format=ending, metadata={date: None})
        figure.set_layout_engine("none")  # laying out takes longer than drawing
        files[ending] = file.getvalue()
    return files


def _fill(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    for name, band in panel.bands.items():
        place = methods.index(name)
        pen, (values, lows, highs) = _pen(place), zip(*band.y, strict=True)
        if panel.steps:
            axes.step(band.x, values, where=panel.steps, **pen)
        else:
            axes.plot(band.x, values, marker="o" if len(band.x) <= 12 else None, ms=3.5, **pen)
        if len(set(band.x)) == 1:
            axes.vlines(band.x, lows, highs, pen["color"], lw=5, alpha=0.3)
        else:
            alpha = 0.18 if len(panel.bands) <= _SOLID else 0.07
            shade: dict[str, Any] = {"color": pen["color"], "alpha": alpha, "lw": 0}
            axes.fill_between(band.x, lows, highs, step=panel.steps, **shade)
    xs = [x for band in panel.bands.values() for x in band.x]
    if panel.x_scale == "symlog":
        axes.set_xscale("symlog", linthresh=2, linscale=2)
        ticks = [0, 0.5, 1, *(m * 10**power for power in range(6) for m in (2, 5, 10))]
        axes.set_xticks([x for x in [-t for t in ticks[2:]] + ticks if min(xs) <= x <= max(xs)])
    elif panel.x_scale == "log" and max(xs) > 10 * min(xs) > 0:
        axes.set_xscale("log")
        if max(xs) < 300 * min(xs):
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    large = EngFormatter(sep="")
    axes.xaxis.set_major_formatter(lambda x, _: large(x) if abs(x) >= 1000 else f"{x:zg}")
    if panel.share:
        axes.set_ylim(-0.03, 1.03)
    _dress(axes, panel.title)


def _pen(place: int) -> dict[str, Any]:
    dashes = _DASHES[place // _SOLID % len(_DASHES)]
    return {"color": _COLOURS[place % len(_COLOURS)], "linestyle": dashes, "zorder": 50 - place}


def _dress(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=9)
    axes.grid(alpha=0.25)


def _wrapped(name: str) -> str:
    """A name that is too long loses its middle, since names of settings differ at the end."""
    parts = [textwrap.wrap(part, _NAME_WIDTH, break_on_hyphens=False) for part in name.split("\n")]
    return "\n".join(
        line
        for lines in parts
        for line in (
            lines if len(lines) <= _NAME_LINES else [f"{lines[0]} …", *lines[1 - _NAME_LINES :]]
        )
    )
