"""CSV files of numbers, a row a step, as programs and spreadsheets save them."""

import csv
import io
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.text import decode, read_limited
from swm_ray.errors import InputError
from swm_ray.importers.source import Column

MAX_BYTES = 256 * 2**20

_NUMBER = re.compile(
    r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_COUNTERS = ("step", "frame", "t", "time", "timestamp", "timestep", "index", "frame_index")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(path: Path) -> dict[str, Column]:
    """A column a heading. Without a header, the whole table is one, with an empty name."""
    rows, decimal = _rows(path)
    start = next((n for n, row in enumerate(rows) if any(map(_NUMBER.fullmatch, row.cells))), None)
    if start is None:
        raise InputError("holds no numbers. Give it a row of actions a step")
    above, body = rows[:start], rows[start:]
    if body[0].cells[:2] == ["", "0"] or (not above and _is_numbering(body)):
        above, body = body[:1], body[1:]  # pandas' header for unnamed columns
    width = max((len(row.cells) for row in body), default=0)
    values = partial(_values, body, decimal)
    # A title or a comment is narrower than the table, or is marked.
    remarks = [row for row in above if row.cells[0].startswith(("#", "sep="))]
    headers = [row for row in above if len(row.cells) >= width and row not in remarks]
    if len(headers) > 1:
        raise InputError(
            f"line {headers[1].line} is a second row without numbers, after the header on line "
            f"{headers[0].line}. Remove one"
        )
    # NumPy writes its header as a comment.
    commented = [row for row in remarks if len(row.cells) == width and row.cells[0][0] == "#"]
    above = headers or commented or [row for row in above if row not in remarks]
    if not above:
        whole = Column(len(body), (width,), lambda: [np.stack([*map(values, range(width))], 1)])
        return {"": whole}
    line, names = above[-1]
    if len(names) < width:
        wide = next(row for row in body if len(row.cells) == width)
        raise InputError(
            f"line {wide.line} has {width} values, and the header on line {line} "
            f"names {len(names)}. Name every column, and write decimals with a point"
        )
    columns = {}
    for place, heading in enumerate(names):
        name = " ".join(heading.lstrip("#").lower().split())
        if name in columns and name:
            raise InputError(f"line {line}: two columns are '{name}'. Rename one")
        cells = [_cell(row, place) for row in body]
        words = any(cells) and not any(re.search("[0-9]|^nan$", cell.lower()) for cell in cells)
        blocks = partial(lambda place: [values(place)], place)
        columns[name] = Column(len(body), (), blocks, "text" if words else "field")
        if name in _COUNTERS and all(map(_NUMBER.fullmatch, cells)):
            for step in np.flatnonzero(np.diff(values(place)) < 0)[:1]:
                raise InputError(
                    f"line {body[step + 1].line}: '{name}' goes backwards. Sort the rows by it"
                )
    return columns


def _is_numbering(rows: list[_Row]) -> bool:
    """A first row of 0, 1, ... over fractions. Over whole numbers it may as well be actions."""
    cells = rows[0].cells
    fractions = len(rows) > 1 and all(re.search("[.,]", cell) for cell in rows[1].cells)
    return fractions and len(cells) > 1 and cells == [str(n) for n in range(len(cells))]


def _rows(path: Path) -> tuple[list[_Row], str]:
    """The rows that are not empty, and the decimal mark."""
    text = decode(read_limited(path, MAX_BYTES, "Save it as .npy"), "replace")
    text = text.replace("\N{MINUS SIGN}", "-")
    lines = [line.rstrip() for line in io.StringIO(text, newline=None)]
    sample = "\n".join(
        [line for line in lines if line and not line.startswith(("#", "sep="))][-20:]
    )
    separator = next((mark for mark in ";\t|," if mark in sample), None)
    if separator is None and re.search(r"(?m)^ *[-+.0-9][-+.0-9eE]* +[-+.0-9]", sample):
        separator, lines = " ", [re.sub("^ *(#?) *", r"\1", line) for line in lines]
    reader = csv.reader(lines, delimiter=separator or ",", skipinitialspace=True)
    rows = []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(reader.line_num, cells))
    numbers = (cell for row in rows for cell in row.cells if _NUMBER.fullmatch(cell))
    # 1,234 may be a thousand, so only other numbers can show that the comma is a decimal mark.
    commas = any("," in cell and not _GROUPED.fullmatch(cell) for cell in numbers)
    return rows, "," if commas else "."


def _cell(row: _Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def _values(rows: list[_Row], decimal: str, place: int) -> NDArray:
    """Integers if all are whole. An empty cell is NaN, which a dummy action may be."""
    values = np.empty(len(rows))
    other = "." if decimal == "," else ","
    for step, row in enumerate(rows):
        cell = _cell(row, place) or "nan"
        if not _NUMBER.fullmatch(cell) or other in cell:
            raise InputError(
                f"line {row.line}, column {place + 1}: '{cell[:40]}' is not a number like "
                f"-1234{decimal}5. Correct it, or name the columns of actions with --action"
            )
        values[step] = float(cell.replace(",", "."))
    whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if whole else values
