"""Where the episodes lie in arrays that hold them end to end."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NoReturn

import numpy as np

from swm_ray.data.importers.decoders.bands import BandedArray
from swm_ray.data.importers.source import Columns, Recording, Recordings
from swm_ray.errors import InputError

_LENGTHS = ("ep_len", "episode_lengths", "episode_length", "traj_lengths")
_ENDS = ("episode_ends",)
_NUMBERS = ("episode_index", "episode_idx", "episode_id", "episode_ids", "ep_idx")
_FIRST = ("is_first", "episode_starts")
_LAST = (
    *("terminals", "timeouts", "terminations", "truncations"),
    *("terminated", "truncated", "dones", "done", "is_last"),
)
MARKS = (*_LENGTHS, *_ENDS, *_NUMBERS, *_FIRST, *_LAST)


def episode_spans(columns: Columns) -> list[range] | None:
    """None if nothing marks them."""
    marks = {key.removeprefix("meta/").removeprefix("data/"): columns[key] for key in columns}
    marks = {key: column for key, column in marks.items() if column.kind == "array"}
    key = next((key for key in MARKS if key in marks), None)
    if key is None:
        return None
    if key in (*_LENGTHS, *_ENDS):
        total = max(column.length for column in columns.values())
        values = marks[key].whole().ravel().astype(np.int64)
        stops = np.cumsum(values) if key in _LENGTHS else values
        starts = np.concatenate([[0], stops])[:-1]
        if key == "ep_len" and "ep_offset" in marks:
            starts = marks["ep_offset"].whole().ravel().astype(np.int64)
            stops = starts + values
        for number in np.flatnonzero((starts < 0) | (stops < starts) | (stops > total))[:1]:
            raise InputError(
                f"episode {number}: '{key}' puts it at rows {starts[number]} to {stops[number]}, "
                f"but there are {total} rows. Correct '{key}', or copy the file again"
            )
        if (covered := stops.max(initial=0)) not in {column.length for column in columns.values()}:
            raise InputError(
                f"episode {len(stops) - 1}: '{key}' ends it, the last, at row {covered}, but there "
                f"are {total} rows. Correct '{key}', or trim the arrays"
            )
        return list(map(range, starts.tolist(), stops.tolist()))
    if key in _NUMBERS:
        cuts = np.flatnonzero(np.diff(marks[key].whole().ravel())) + 1
    elif key in _FIRST:
        cuts = np.flatnonzero(marks[key].whole())
    else:
        flags = (marks[flag].whole() for flag in _LAST if flag in marks)
        cuts = np.concatenate([*map(np.flatnonzero, flags)]) + 1
    return [range(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), marks[key].length}))]


def check_consecutive(columns: Columns, key: str, remedy: str) -> None:
    """Of an episode whose source numbers its rows under that key."""
    numbers = columns[key].whole().ravel() if key in columns else np.arange(0)
    for row in np.flatnonzero(np.diff(numbers) != 1)[:1]:
        raise InputError(
            f"its '{key}' goes from {numbers[row]} to {numbers[row + 1]}, so rows are lost or "
            f"out of order. {remedy}"
        )


def flat_recordings(
    name: object, arrays: Mapping[str, BandedArray], spans: list[range], held: bool = False
) -> Recordings:
    total = max(span.stop for span in spans)
    # Shorter arrays describe episodes, such as their lengths, and not steps.
    arrays = {key: one for key, one in arrays.items() if one.length != len(spans)} or arrays

    def refuse(key: str) -> NoReturn:
        raise InputError(
            f"'{key}' has {arrays[key].length} rows, and the episodes span {total}, so they do not "
            "line up. Flat arrays need one row a frame, with a placeholder action after each "
            "episode"
        )

    def columns(span: range) -> Columns:
        found = {key: array.column(span) for key, array in arrays.items()}
        misfits = (key for key, array in arrays.items() if array.length != total)
        return found | {key: found[key]._replace(blocks=partial(refuse, key)) for key in misfits}

    for number, span in enumerate(spans):
        yield Recording(f"{name}: episode {number}", partial(columns, span), held)
