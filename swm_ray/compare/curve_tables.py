"""Other people's learning curves, from a table, on the agent steps of our runs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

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
_ENDS = (("low", "min"), ("high", "max"))


class TableCurve(NamedTuple):
    name: str
    task: str
    steps: list[float]
    returns: list[Estimate]
    counts_frames: bool  # which are agent steps times the action repeat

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
    low, high = (value if (at := _place(header, names)) is None else at for names in _ENDS)
    places = [step, value, low, high]
    distinct = sorted({*places})
    read = read_cells(rows[distinct], "," if table.separator == ";" else ".")
    numbers = read[:, [*map(distinct.index, places)]]
    for line in rows.index[~np.isfinite(numbers).all(axis=1)][:1]:
        raise InputError(
            f"line {line}: lacks its step or its return. Fill it in, or remove the row"
        )
    seen = pd.DataFrame({"task": _spelled_alike(rows[task]), "step": numbers[:, 0]})
    seen["seed"] = rows[header.roles["seed"][0]] if "seed" in header.roles else ""
    points = defaultdict[tuple[str, str], dict[float, list[Sequence[float]]]](dict)
    for name, own, row in zip(_names(header, rows, seen, stem), seen["task"], numbers, strict=True):
        points[name, own].setdefault(float(row[0]), []).append(row[1:])
    return [
        TableCurve(*names, sorted(own), [_span(own[at]) for at in sorted(own)], actions is None)
        for names, own in points.items()
    ]


def _place(header: Header, names: Sequence[str]) -> int | None:
    return next((place for name in names for place in find(header.names, name)), None)


def _names(header: Header, rows: pd.DataFrame, seen: pd.DataFrame, stem: str) -> pd.Series:
    """Each row's curve: its method, and every further text that tells curves apart.

    A text that changes from row to row is a remark, unless steps would repeat without it.
    """
    method = header.place("method")
    names = pd.Series(stem, rows.index) if method is None else _spelled_alike(rows[method])
    seed = header.place("seed")
    for place in (place for place in rows if place != seed and not is_number(rows[place]).any()):
        finer = names + ", " + _spelled_alike(rows[place])
        before, after = (seen.assign(name=one) for one in (names, finer))
        curves, parts = (one.groupby(["name", "task"]).size() for one in (before, after))
        groups = len(parts) > len(curves) and parts.min() > 1
        if groups or after.duplicated().sum() < before.duplicated().sum():
            names = finer
    for line in rows.index[seen.assign(name=names).duplicated()][:1]:
        raise InputError(
            f"line {line}: repeats a step of its curve. Add a column `method` or `seed`"
        )
    return names


def _spelled_alike(cells: pd.Series) -> pd.Series:
    """Each as its first spelling, whatever the letter case."""
    labels = cells.map(label)
    return labels.groupby(labels.map(label_key)).transform("first")


def _span(seeds: Sequence[Sequence[float]]) -> Estimate:
    values, lows, highs = np.transpose(seeds)
    return Estimate(float(values.mean()), float(lows.min()), float(highs.max()))
