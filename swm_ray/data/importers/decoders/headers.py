"""Which rows of a table are its steps, and which one names its columns."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from swm_ray.data.importers.source import blame
from swm_ray.data.numbers import is_number
from swm_ray.data.tables import Cells, Limits, read_sheets
from swm_ray.errors import InputError

_LIMITS = Limits(256 * 2**20, "Save it as .npy")
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # but not a spreadsheet's #DIV/0!
_BARE = "[-+]?[0-9]+"


class HeadedTable(NamedTuple):
    body: pd.DataFrame  # text, by line and by column
    names: dict[int, str] | None  # by column. That of a leading index may be empty
    separator: str

    def starts_with_numbering(self) -> bool:
        """Whether the first row is what pandas would write above unnamed columns."""
        if self.names is not None or len(self.body) < 2:
            return False
        first = self.body.iloc[0]
        labels = first[is_number(first)].tolist()
        if not all(map(str.isdecimal, labels)):
            return False
        numbers = list(map(int, labels))
        # A selection of columns keeps their numbers.
        return numbers == list(range(len(numbers))) or (
            len(set(numbers)) == len(numbers) > 1 and self.over_fractions()
        )

    def over_fractions(self) -> bool:
        """Whether no row but the first has a number that is written as a whole one."""
        return not any(cells.iloc[1:].str.fullmatch(_BARE).any() for _, cells in self.body.items())

    def headed(self) -> "HeadedTable":
        return self._replace(body=self.body.iloc[1:], names=_names(self.body.iloc[0]))


def read_sheet(path: Path) -> HeadedTable:
    table = _table_of_numbers(path)
    cells = table.cells.fillna("")
    numbered = pd.Series(False, cells.index)
    for _, column in cells.items():
        numbered |= is_number(column)
    start = next((n for n in cells.index[numbered] if not _COMMENT.match(cells.at[n, 0])), None)
    if start is None:
        raise InputError("holds no numbers. Give it a row of actions a step")
    body = cells.loc[start:]
    filled = [place for place in body if body[place].ne("").any()]
    width = filled[-1] + 1
    above = {line: table.row(line) for line in cells.index[cells.index < start]}
    # A title is narrower than the table. NumPy writes its header as a comment.
    remarks = [line for line, row in above.items() if _COMMENT.match(row[0])]
    plain = [line for line in above if line not in remarks]
    headers = [line for line in plain if len(above[line]) >= width]
    if len(headers) > 1:
        raise InputError(
            f"line {headers[1]} is a second row without numbers, after the header on line "
            f"{headers[0]}. Remove one"
        )
    headers = headers or [line for line in remarks if len(above[line]) == width] or plain
    if not headers:
        return HeadedTable(body.loc[:, filled[0] : filled[-1]], None, table.separator)
    line = headers[-1]
    if len(above[line]) < width:
        raise InputError(
            f"line {body[width - 1].ne('').idxmax()} has {width} values, and the header on line "
            f"{line} names {len(above[line])}. Name every column, and write decimals with a point"
        )
    kept = [place for place in body if place in filled or cells.at[line, place]]
    return HeadedTable(body[kept], _names(cells.loc[line, kept]), table.separator)


def _table_of_numbers(path: Path) -> Cells:
    """A workbook may have sheets of notes as well."""
    sheets = read_sheets(path, _LIMITS)
    if len(sheets) > 1:
        numbered = (name for name in sheets if sheets[name].cells.apply(is_number).any(axis=None))
        sheets = {name: sheets[name] for name in numbered} or sheets
    if len(sheets) > 1:
        raise InputError(f"has the sheets {', '.join(map(repr, sheets))}. Keep one")
    return next(iter(sheets.values()))


def _names(header: pd.Series) -> dict[int, str]:
    names: dict[int, str] = {}
    for place, heading in header.items():
        name = " ".join(heading.lstrip("#").lower().split())
        if name and name in names.values():
            raise InputError(f"line {header.name}: two columns are '{name}'. Rename one")
        names[place] = name or (f"column {place + 1}" if names else "")
    return names


class HeaderJudge:
    """Says whether a first row of 0, 1, ... is pandas' header or a step, or refuses to."""

    def __init__(self, stated: bool | None, tables: Iterable[Path]) -> None:
        self._stated, self._tables = stated, tables

    def has_header(self, counts: tuple[int, ...], sheet: HeadedTable) -> bool:
        """`counts` are the numbers of steps that would fit the episode's frames."""
        if self._stated is not None:
            return self._stated
        first, second = sheet.body.iloc[0], sheet.body.iloc[1]
        if (is_number(second) & ~is_number(first)).any():  # as in `,0,1` and `step,0,1`
            return True
        rows = len(sheet.body)
        if not (rows in counts and rows - 1 in counts):
            return rows > max(counts)
        if sheet.over_fractions():
            # A program that writes 2.0 in the rows would not write a step as 0,1.
            rest = sheet.body.iloc[1:].items()
            pointed = any(cells.str.fullmatch(f"{_BARE}[.,]0+").any() for _, cells in rest)
            if first.tolist() == list(map(str, range(len(first)))) and len(first) + pointed > 2:
                return True
        elif self._others_have_none:
            return False
        raise InputError(
            f"line {first.name}, '{','.join(first)[:40]}', may be the header that pandas writes "
            "above unnamed columns, or the first action. Say which with --header yes or --header no"
        )

    @cached_property
    def _others_have_none(self) -> bool:
        for path in self._tables:
            with blame(path):
                sheet = read_sheet(path)
            if sheet.names is None and len(sheet.body) > 1 and not sheet.starts_with_numbering():
                return True
        return False
