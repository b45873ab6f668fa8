"""An episode's numbers, checked and lined up with its frames."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.keys import Keys
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Column, Columns, UnlikeError
from swm_ray.errors import InputError

# Dreamer and DrQ store with each frame the action that led to it, and write these keys.
_ARRIVAL_KEYS = ("is_first", "discount", "step_type")


class Steps(NamedTuple):
    actions: NDArray  # [frames - 1, width], of the source's number type
    proprio: NDArray[np.float32]
    states: NDArray[np.float32]
    has_dummy: bool  # whether the source had as many actions as frames


def count_frames(columns: Columns, keys: Keys) -> int:
    if not keys.image:
        return column(columns, (keys.state or keys.proprio)[0]).length
    counts = {key: column(columns, key).length for key in keys.image}
    if len(set(counts.values())) > 1:
        listed = " and ".join(f"{count} frames of '{key}'" for key, count in counts.items())
        raise InputError(f"has {listed}. Every camera needs one frame a step")
    return counts[keys.image[0]]


def read_steps(columns: Columns, keys: Keys, options: ImportOptions) -> Steps:
    frames, dummy = count_frames(columns, keys), options.dummy_action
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
    if keys.origin:
        places = _joined(columns, keys.origin, frames, (frames,), "drop --relative-to")
        if places.shape[1] < actions.shape[1]:
            raise InputError(
                f"--relative-to: '{','.join(keys.origin)}' has {places.shape[1]} numbers, and an "
                f"action {actions.shape[1]}. Name the key that begins with what the actions aim at"
            )
        actions = actions - _as_finite(places, keys.origin)[:-1, : actions.shape[1]]
    scale = options.action_scale
    return Steps(actions if scale == 1 else actions * scale, proprio, states, has_dummy)


def read_outcomes(columns: Columns, keys: Keys, dummy: str | None) -> NDArray[np.float32] | None:
    """Each action's reward and termination: [frames - 1, 2]."""
    if not (keys.reward or keys.terminal):
        return None
    frames = count_frames(columns, keys)
    given, ends = (
        _joined(columns, names, frames, (frames - 1, frames), f"pass --{role} none")
        for role, names in (("reward", keys.reward), ("terminal", keys.terminal))
    )
    if given.shape[1] > 1:
        raise InputError(f"has {given.shape[1]} rewards a step. Name one with --reward")
    rewards, ends = given.sum(axis=1, dtype=np.float64), np.nan_to_num(ends).any(axis=1)
    # Such rows hold what came with their frame. stable-worldmodel's first reward is NaN.
    if len(rewards) == frames and (dummy == "first" or np.isnan(rewards[0])):
        rewards, ends = rewards[1:], ends[1 - frames :]
    elif len(ends) == frames:
        # The last row leads to no stored frame. The step before takes its ending and sparse reward.
        earlier = ends[1:-1] if "is_terminal" in keys.terminal else ends[:-2]
        ends = np.append(earlier, ends[-2:].any())
        last = np.nan_to_num(rewards[frames - 1 :]).sum()
        if last and (ends[-1] or not rewards[frames - 2]):
            rewards[frames - 2] = last
    outcomes = np.stack([_as_finite(rewards[: frames - 1], keys.reward), ends], axis=1)
    outcomes[:, 0] += 0 if keys.reward else np.nan
    return outcomes


def column(columns: Columns, key: str) -> Column:
    if key not in columns:
        raise UnlikeError(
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
