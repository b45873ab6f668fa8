"""A score as people write it: 0.85, 85%, 0.85 ± 0.02, or n/a."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from swm_ray.data.numbers import is_number, read_numbers
from swm_ray.errors import InputError

LARGEST = 1e100  # sums of squares must stay finite

_NO_SCORE = "(?i)^(?:[-\u2013\u2014]+|nan|na|n/a|#n/a|null|none)$"
# MLflow writes an apostrophe before a minus sign.
_AROUND = r"^'|^\*\*|\*\*$|_*(?:±|\+/-|\+-)_*[0-9.,]+|_*%".replace("_", "[ \xa0\u202f]")


def has_numbers(cells: pd.Series) -> bool:
    return bool(is_number(_plain(cells)).any())


def read_cells(
    cells: pd.DataFrame,
    usual_mark: str,
    otherwise: str = "leave the cell empty if the run has no score",
) -> NDArray:
    """The numbers as written, percentages too, and NaN where there is none."""
    remedy = f"Write it as in -1234.5, or {otherwise}"
    numbers = read_numbers(cells.apply(_plain), usual_mark, remedy)
    for row, column in np.argwhere(np.abs(numbers) > LARGEST)[:1]:
        raise InputError(
            f"line {cells.index[row]}: the score {cells.iat[row, column][:40]!r} is beyond the "
            f"limit of {LARGEST}. Check it, or {otherwise}"
        )
    return numbers


def _plain(cells: pd.Series) -> pd.Series:
    return cells.str.replace(_AROUND, "", regex=True).str.replace(_NO_SCORE, "", regex=True)
