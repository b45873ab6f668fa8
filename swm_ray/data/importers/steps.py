"""An episode's numbers, checked and lined up with its frames."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.keys import Keys
from swm_ray.data.importers.source import Column, Columns
from swm_ray.errors import InputError

# Dreamer and DrQ store with each frame the action that led to it, and write these keys.
_ARRIVAL_KEYS = ("is_first", "discount", "step_type")


class Steps(NamedTuple):
    actions: NDArray  # [frames - 1, width], of the source's number type
    proprio: NDArray[np.float32]
    states: NDArray[np.float32]
    has_dummy: bool  # whether the source had as many actions as frames


def read_steps(columns: Columns, keys: Keys, dummy: str | None) -> Steps:
    frames = column(columns, keys.image).length
    actions = _joined(columns, keys.action, frames, (frames - 1, frames), "remove the episode")
    has_dummy = len(actions) == frames
    if has_dummy and dummy is None and frames > 1 and not np.nan_to_num(actions[0]).any():
        for key in (key for key in _ARRIVAL_KEYS if key in columns):
            raise InputError(
                f"has '{key}' and starts with an empty action, so each action may have led to its "
                "frame, as in Dreamer's episodes. If so, pass --dummy-action first. If each leads "
                "from its frame, pass --dummy-action last"
            )
    skipped = int(has_dummy and dummy == "first")
    actions = actions[skipped:][: frames - 1]
    _as_finite(actions, keys.action, skipped)
    proprio, states = (
        _as_finite(_joined(columns, names, frames, (frames,), f"pass --{role} none"), names)
        for role, names in (("proprio", keys.proprio), ("state", keys.state))
    )
    return Steps(actions, proprio, states, has_dummy)


def column(columns: Columns, key: str) -> Column:
    if key not in columns:
        raise InputError(
            f"lacks '{key}', which the first episode has. Add it, or remove the episode"
        )
    if columns[key].kind == "pickled":
        raise InputError(
            f"'{key}' is a pickle, which could run code and is never opened. "
            "Save it as an array of numbers"
        )
    return columns[key]


def _joined(
    columns: Columns, keys: list[str], frames: int, allowed: tuple[int, ...], remedy: str
) -> NDArray:
    parts = []
    for key in keys:
        found = column(columns, key)
        if found.length not in allowed:
            raise InputError(
                f"has {frames} frames but {found.length} rows of '{key}', where "
                f"{' or '.join(map(str, allowed))} are needed. If a file was cut short, copy it "
                f"again, or else {remedy}"
            )
        parts.append(found.whole().reshape(found.length, math.prod(found.row)))
        allowed = (found.length,)
    return np.concatenate(parts, axis=1) if parts else np.empty((frames, 0), np.float32)


def _as_finite(values: NDArray, keys: list[str], first: int = 0) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        narrowed = values.astype(np.float32)
    if len(faults := np.argwhere(~np.isfinite(narrowed))):
        value = values[tuple(faults[0])]
        raise InputError(
            f"'{','.join(keys)}' is {'NaN' if np.isnan(value) else value} at step "
            f"{faults[0][0] + first}, not a finite float32. Repair or remove the episode"
        )
    return narrowed
