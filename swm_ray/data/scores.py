"""Tables of method, task, seed and score, as people and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from swm_ray.config.text import decode, read_limited
from swm_ray.data.decimals import read_column
from swm_ray.data.labels import label, label_key
from swm_ray.errors import InputError

MAX_BYTES = 8 * 2**20
MAX_LINES = 20_000
MAX_NAME = 500
MAX_PREAMBLE = 20  # lines above the header

_LONGEST_HEADER = 20_000
_COLUMNS = {
    "method": ("algorithm", "algo", "agent"),
    "task": ("game", "env", "environment"),
    "seed": ("run",),
    "score": ("return",),
}
_NO_SCORE = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"}
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "median", "iqm", "std", "all", "overall"}
_WHOLE = re.compile(r"\+?([0-9]+)(?:[.,]0*)?")


class Score(NamedTuple):
    line: int
    method: str
    task: str
    seed: str
    score: float | None  # None for a run that has none


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_scores(path: Path) -> list[Score]:
    try:
        lines = _lines(path)
        header = _header(lines)
        rows = dict(_rows(lines, header))
        filled = {line: row[3] for line, row in rows.items() if row[3].lower() not in _NO_SCORE}
        if not filled:
            raise InputError("has no score below its header. Add one row for each run")
        numbers = read_column(filled, "," if header.separator == ";" else ".")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return [
        Score(line, method, task, _seed(seed), numbers.get(line))
        for line, (method, task, seed, _) in rows.items()
    ]


def _lines(path: Path) -> list[str]:
    raw = read_limited(path, MAX_BYTES, "Keep final scores alone")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("is a workbook or an archive. Save the scores as CSV")
    text = decode(raw)
    if not text.strip():
        raise InputError("is empty. Export the scores again")
    lines = list(itertools.islice(io.StringIO(text, newline=None), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise InputError(f"is over the limit of {MAX_LINES:,} lines. Keep final scores alone")
    return ["" if line.startswith("```") else line for line in lines]


def _places(names: list[str], column: str) -> list[int]:
    exact = [place for place, name in enumerate(names) if name == column]
    return exact or [place for place, name in enumerate(names) if name in _COLUMNS[column]]


def _header(lines: list[str]) -> _Header:
    """The line and the separator that give most of the four columns."""
    candidates = []
    for number, line in enumerate(lines[: MAX_PREAMBLE + 1], 1):
        for separator in ",;\t":
            head = line[:_LONGEST_HEADER]
            cells = next(csv.reader([head], delimiter=separator, skipinitialspace=True), [])
            candidates.append(_Header(number, separator, [label_key(label(c)) for c in cells]))
    header = max(candidates, key=lambda one: sum(bool(_places(one.names, c)) for c in _COLUMNS))
    if missing := [column for column in _COLUMNS if not _places(header.names, column)]:
        found = label(lines[header.line - 1])[:80]
        raise InputError(
            f"line {header.line}: has no column named {' or '.join(missing)}. A score table has "
            f"the header method,task,seed,score, and this has '{found}'"
        )
    for column in _COLUMNS:
        if len(places := _places(header.names, column)) > 1:
            raise InputError(
                f"line {header.line}: columns {places[0] + 1} and {places[1] + 1} both give the "
                f"{column}. Rename one"
            )
    return header


def _rows(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its four cells."""
    places = [_places(header.names, column)[0] for column in _COLUMNS]
    titles = [header.names[place] for place in places]
    width = max(place for place, name in enumerate(header.names, 1) if name)
    reader = csv.reader(
        lines[header.line :], delimiter=header.separator, skipinitialspace=True, strict=True
    )
    line = header.line + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) <= max(places) or "".join(cells[width:]).strip():
                    raise InputError(
                        f"line {line}: has {len(cells)} cells, and the header has {width}. "
                        f"Complete the row, or put quotes around a cell with {header.separator!r}"
                    )
                row = [label(cells[place]) for place in places]
                if [cell.lower() for cell in row] != titles:  # joined files repeat the header
                    _check_names(line, row)
                    yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: is not CSV ({error}). Check its quotes") from None


def _check_names(line: int, row: list[str]) -> None:
    for column, name in zip(("method", "task", "seed"), row, strict=False):
        if not name:
            raise InputError(
                f"line {line}: the {column} is empty. Fill it in, or remove the row if it is no run"
            )
        if len(name) > MAX_NAME:
            raise InputError(
                f"line {line}: the {column} is over the limit of {MAX_NAME} characters. Shorten it"
            )
        if column != "method" and name.lower() in _SUMMARIES:
            raise InputError(
                f"line {line}: the {column} '{name}' marks a summary, which would count as a run. "
                "Remove the row"
            )


def _seed(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else text
