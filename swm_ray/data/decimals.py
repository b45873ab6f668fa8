"""A column of numbers, written with decimal points or with decimal commas."""

import re
from collections.abc import Mapping

from swm_ray.errors import InputError

LARGEST = 1e100  # sums of squares must stay finite

_NAMES = {".": "point", ",": "comma"}
_SPACING = " '\u2019"
_SPELLING = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACING}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(other + _SPACING, ""))
    for mark, other in (".,", ",.")
}


def read_column(cells: Mapping[int, str], usual_mark: str) -> dict[int, float]:
    """The numbers, by line. One decimal mark holds for all, so 12,5 settles what 1.234 means.

    Where nothing settles it, `usual_mark` is taken as decimal, and the other mark is refused.
    """
    texts = {line: text.replace("\u2212", "-") for line, text in cells.items()}
    settled: dict[str, int] = {}
    for line, text in texts.items():
        marks = [mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(text)]
        if not marks:
            raise InputError(
                f"line {line}: the score '{text[:40]}' is not a number. Write it as in -1234.5, "
                "or leave the cell empty if the run has no score"
            )
        if len(marks) == 1:
            settled.setdefault(marks[0], line)
    if len(settled) > 1:
        point, comma = (
            f"line {settled[mark]} has a decimal {name} ('{texts[settled[mark]][:40]}')"
            for mark, name in _NAMES.items()
        )
        raise InputError(f"{point}, but {comma}. Use one of them throughout")
    mark = next(iter(settled), usual_mark)
    other = "," if mark == "." else "."
    numbers = {}
    for line, text in texts.items():
        if not settled and other in text:
            raise InputError(
                f"line {line}: the {_NAMES[other]} in the score '{text}' may mark decimals or "
                f"thousands. Write {text}0 or {text.replace(other, '')}"
            )
        numbers[line] = float(text.translate(_PLAIN[mark]))
        if abs(numbers[line]) > LARGEST:
            raise InputError(
                f"line {line}: the score '{text[:40]}' is beyond the limit of {LARGEST}. Check it"
            )
    return numbers
