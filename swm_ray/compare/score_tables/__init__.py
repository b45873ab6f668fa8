"""Tables of scores, as people, spreadsheets and experiment trackers save them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from swm_ray.compare.direction import Mode
from swm_ray.compare.phrases import quoted
from swm_ray.compare.score_tables.header import Header, TableHints, find_header, key
from swm_ray.compare.score_tables.layout import find_layout
from swm_ray.compare.score_tables.rows import Score, final_scores
from swm_ray.data.labels import label
from swm_ray.data.tables import Cells, Limits, read_sheets
from swm_ray.errors import InputError

LIMITS = Limits(8 * 2**20, "Keep final scores alone", lines=20_000)


class ScoreTable(NamedTuple):
    scores: list[Score]
    metric: str | None  # None for scores under a general heading
    mode: Mode | None  # if the table says
    mapped: set[str]  # the headings of --column that it has
    notes: list[str]


def read_scores(path: Path, request: TableHints) -> ScoreTable:
    try:
        sheets = read_sheets(path, LIMITS)
        if request.sheet and "" not in sheets:
            if request.sheet not in sheets:
                raise InputError(f"has no sheet '{request.sheet}', but {quoted(list(sheets))}")
            sheets = {request.sheet: sheets[request.sheet]}
        # A sheet of notes is no rival to the scores.
        tables = {name: one for name, one in sheets.items() if min(one.cells.shape) > 1} or sheets
        if len(tables) > 1:
            raise InputError(f"has the sheets {quoted(list(tables))}. Choose one with --sheet")
        return _read(next(iter(tables.values())), request, label(path.stem))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(table: Cells, request: TableHints, stem: str) -> ScoreTable:
    header = find_header(table, request)
    rows = rows_below(table, header)
    empty = InputError("has no score below its header. Add one row for each run")
    if rows.empty:
        raise empty
    layout = find_layout(header, rows, request, stem)
    last = max([*layout.columns, *(n for own in layout.roles.values() for n in own)], default=0)
    for line in layout.rows.index[layout.rows[last].isna()][:1]:
        raise _ragged(table, header, line)
    notes = list(layout.notes)
    mark = "," if table.separator == ";" else "."
    scores = final_scores(header, layout, mark, stem, notes) if layout.columns else []
    if all(score.status == "unscored" for score in scores):
        raise empty
    return ScoreTable(scores, layout.metric, layout.mode, header.mapped, notes)


def rows_below(table: Cells, header: Header) -> pd.DataFrame:
    rows, width = table.cells.loc[header.line + 1 :], len(header.names)
    alone = ~rows.iloc[:, 1:].gt("").any(axis=1)
    rows = rows[~(alone & rows[0].str.startswith("#"))]
    for line in rows.index[rows.iloc[:, width:].gt("").any(axis=1)][:1]:
        raise _ragged(table, header, line)
    # Joined files repeat the header.
    names, last = list(map(key, header.names)), width - 1
    maybe = rows.index[rows[last].fillna("").map(key) == names[last]]
    again = [line for line in maybe if list(map(key, table.row(line))) == names]
    return rows.drop(again).iloc[:, :width]


def _ragged(table: Cells, header: Header, line: int) -> InputError:
    quotes = f", or put quotes around a cell with {table.separator!r}" if table.separator else ""
    return InputError(
        f"line {line}: has {len(table.row(line))} cells, and the header has {len(header.names)}. "
        f"Complete the row, or remove it if it is no run{quotes}"
    )
