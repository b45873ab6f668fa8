"""The numbers in a table's cells, written with decimal points or with decimal commas."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from swm_ray.errors import InputError

_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_SPACING = " '\u2019\xa0\u2009\u202f"
_SPELLING = {
    mark: (
        f"[-+\u2212]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACING}][0-9]{{3}})+)"
        f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+\u2212]?[0-9]+)?|(?i:nan|inf|infinity))"
    )
    for mark, other in _OTHER.items()
}


def is_number(cells: pd.Series) -> pd.Series:
    """Whether each cell is a number under either decimal mark. `nan` and `inf` are."""
    return cells.str.fullmatch(f"(?:{'|'.join(_SPELLING.values())})", na=False)


def read_numbers(cells: pd.DataFrame, usual_mark: str, remedy: str) -> NDArray:
    """Floats [rows, columns] from a part of `Table.cells`. An empty cell is NaN.

    One decimal mark holds for all, so 12,5 settles what 1.234 means. Where nothing settles it,
    `usual_mark` is taken as decimal, and the other mark is refused. `remedy` ends the message
    about a cell that is no number.
    """
    columns = [column.fillna("").replace("", "nan") for _, column in cells.items()]
    settled: dict[str, str] = {}
    for column in columns:
        fits = {mark: column.str.fullmatch(spelling) for mark, spelling in _SPELLING.items()}
        if (wrong := ~(fits["."] | fits[","])).any():
            raise InputError(f"{_first(column, wrong)} is not a number. {remedy}")
        for mark, other in _OTHER.items():
            if not fits[other].all():
                settled.setdefault(mark, _first(column, ~fits[other]))
    if len(settled) > 1:
        raise InputError(
            f"{settled['.']} has a decimal point, but {settled[',']} has a decimal comma. "
            "Use one of them throughout"
        )
    mark = next(iter(settled), usual_mark)
    other = _OTHER[mark]
    numbers = np.empty(cells.shape)
    for place, column in enumerate(columns):
        if not settled and (unclear := column.str.contains(other, regex=False)).any():
            text = column[unclear].iloc[0]
            raise InputError(
                f"{_first(column, unclear)} has a {_NAMES[other]} that may mark decimals or "
                f"thousands. Write {text}0 or {text.replace(other, '')}"
            )
        plain = column.str.replace(f"[{other}{_SPACING}]", "", regex=True)
        plain = plain.str.replace(",", ".").str.replace("\u2212", "-")
        numbers[:, place] = plain.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return numbers


def _first(column: pd.Series, chosen: pd.Series) -> str:
    row = int(chosen.argmax())
    return f"line {column.index[row]}, column {column.name + 1}: {column.iloc[row][:40]!r}"
