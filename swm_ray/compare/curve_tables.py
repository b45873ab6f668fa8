"""Other people's learning curves, from a table, on the agent steps of our runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from swm_ray.compare.bootstrap import Estimate
from swm_ray.compare.games import game_of
from swm_ray.compare.phrases import quoted
from swm_ray.compare.score_tables import LIMITS, rows_below
from swm_ray.compare.score_tables.cells import read_cells
from swm_ray.compare.score_tables.header import Header, TableHints, find, find_header, key
from swm_ray.data.labels import label, label_key
from swm_ray.data.numbers import is_number
from swm_ray.data.tables import Cells, read_sheets
from swm_ray.errors import InputError

_FRAMES, _ACTIONS = ("env_steps", "env_frames", "frames"), ("agent_steps",)
_BAND = {
    "low": ("low", "min", "lower", "ci_low"),
    "high": ("high", "max", "upper", "ci_high"),
    "spread": ("std", "sd"),
}
_MOST_POINTS = 100


class TableCurve(NamedTuple):
    name: str
    task: str
    steps: list[float]
    returns: list[Estimate]
    counts_frames: bool  # which are agent steps times the action repeat
    table: str = ""  # as the user named it

    def is_of(self, task: str) -> bool:
        if game := game_of(task):
            return game == game_of(self.task)
        ours = {key(task), key(task.rpartition("/")[2])}
        return key(self.task) in ours | {one.replace("ball_in_cup", "cup") for one in ours}


def read_curves(path: Path) -> list[TableCurve]:
    try:
        sheets = read_sheets(path, LIMITS._replace(remedy="Keep fewer steps"))
        if len(sheets) > 1:
            raise InputError(f"has the sheets {quoted(list(sheets))}. Save the curves' alone")
        return _curves(next(iter(sheets.values())), label(path.stem))
    except InputError as error:
        raise InputError(f"--curves: {path}: {error}") from None


def _curves(table: Cells, stem: str) -> list[TableCurve]:
    header = find_header(table, TableHints())
    rows, task = rows_below(table, header).fillna(""), header.place("task")
    frames, actions = (_place(header, names) for names in (_FRAMES, _ACTIONS))
    step = frames if actions is None else actions
    value = _place(header, ("mean", "score", "return", "value"))
    if task is None or step is None or value is None:
        raise InputError(
            "needs the columns `task`, `mean` or `score`, and `env_steps` (with the action "
            f"repeat) or `agent_steps` (without it). It has {quoted(header.names)}"
        )
    for role in ("method", "task", "seed"):
        if (place := header.place(role)) is not None:
            _refuse(rows, rows[place].map(label) == "", f"the {role} is empty. Fill it in")
    points = _points(header, rows, step, value, "," if table.separator == ";" else ".")
    points["task"] = _spelled_alike(rows[task].map(lambda name: game_of(name) or name))
    points["seed"] = rows[header.roles["seed"][0]] if "seed" in header.roles else ""
    points["name"] = _names(header, rows, points[["task", "seed", "step"]], stem)
    return [
        TableCurve(str(name), str(own), *_over_seeds(curve), actions is None)
        for (name, own), curve in points.groupby(["name", "task"], sort=False)
    ]


def _points(header: Header, rows: pd.DataFrame, step: int, value: int, mark: str) -> pd.DataFrame:
    """Each row's step, value, low and high. A row without a band has its value as both ends."""
    places = {name: _place(header, names) for name, names in _BAND.items()}
    if (places["low"] is None) != (places["high"] is None):
        raise InputError("has one end of a band. Give both `low` and `high`, or neither")
    given = {"step": step, "value": value} | {k: at for k, at in places.items() if at is not None}
    cells = rows[list(given.values())]
    percent = cells.apply(lambda column: column.str.contains("%")).any(axis=1)
    _refuse(rows, percent, "holds a percentage. Give returns without normalisation")
    numbers = read_cells(cells, mark, "remove the row")
    read = pd.DataFrame(numbers, rows.index, list(given)).reindex(columns=["step", "value", *_BAND])
    lacking = read[["step", "value"]].isna().any(axis=1)
    _refuse(rows, lacking, "lacks its step or its return. Fill it in, or remove the row")
    _refuse(rows, read["step"] < 0, "has a negative step. Correct it")
    spread = read.pop("spread").fillna(0)
    read = read.fillna({"low": read["value"] - spread, "high": read["value"] + spread})
    _refuse(rows, read["low"] > read["high"], "its band's low end is above its high end")
    return read


def _refuse(rows: pd.DataFrame, faulty: pd.Series, cause: str) -> None:
    for line in rows.index[faulty][:1]:
        raise InputError(f"line {line}: {cause}")


def _over_seeds(curve: pd.DataFrame) -> tuple[list[float], list[Estimate]]:
    """On the steps that all seeds reached, since each may have been logged at its own."""
    seeds = [own for _, own in curve.sort_values("step").groupby("seed")]
    if not len(steps := common_steps([own["step"].to_numpy() for own in seeds])):
        raise InputError(
            f"the seeds of '{curve['name'].iloc[0]}' on {curve['task'].iloc[0]} cover no step "
            "in common. Remove those that ended early"
        )
    values, lows, highs = (
        np.array([np.interp(steps, own["step"], own[name]) for own in seeds])
        for name in ("value", "low", "high")
    )
    spans = np.transpose([values.mean(axis=0), lows.min(axis=0), highs.max(axis=0)])
    return steps.tolist(), [Estimate(*span) for span in spans.tolist()]


def common_steps(runs: Sequence[NDArray]) -> NDArray:
    """Of the runs' ascending steps, some that lie within every run."""
    steps = np.unique(np.concatenate(runs))
    steps = steps[(steps >= max(run[0] for run in runs)) & (steps <= min(run[-1] for run in runs))]
    if len(steps) > _MOST_POINTS:
        return steps[np.linspace(0, len(steps) - 1, _MOST_POINTS).round().astype(int)]
    return steps


def _place(header: Header, names: Sequence[str]) -> int | None:
    return next((place for name in names for place in find(header.names, name)), None)


def _names(header: Header, rows: pd.DataFrame, seen: pd.DataFrame, stem: str) -> pd.Series:
    """Each row's curve: its method, and every further text that tells curves apart.

    A text that changes from row to row, or that some rows lack, is a remark, unless steps would
    repeat without it.
    """
    method = header.place("method")
    names = pd.Series(stem, rows.index) if method is None else _spelled_alike(rows[method])
    seed = header.place("seed")
    for place in (place for place in rows if place != seed and not is_number(rows[place]).any()):
        texts = _spelled_alike(rows[place])
        finer = (names + ", " + texts).where(texts != "", names)
        before, after = (seen.assign(name=one) for one in (names, finer))
        curves, parts = (one.groupby(["name", "task"]).size() for one in (before, after))
        groups = len(parts) > len(curves) and parts.min() > 1 and texts.ne("").all()
        if groups or after.duplicated().sum() < before.duplicated().sum():
            names = finer
    repeated = seen.assign(name=names).duplicated()
    _refuse(rows, repeated, "repeats a step of its curve. Add a column `method` or `seed`")
    return names


def _spelled_alike(cells: pd.Series) -> pd.Series:
    """Each as its first spelling, whatever the letter case."""
    labels = cells.map(label)
    return labels.groupby(labels.map(label_key)).transform("first")
