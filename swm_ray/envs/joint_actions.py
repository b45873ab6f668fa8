"""Actions of several parts as the one choice or vector that a method takes."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.config.common import MAX_CHOICES
from swm_ray.envs.actions import lacks_bound, unfit
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import leaves_of
from swm_ray.errors import InputError

_WHOLE = gym.spaces.Discrete | gym.spaces.MultiDiscrete | gym.spaces.MultiBinary


def with_plain_actions(env: Env, flat: bool, bound: float | None) -> Env:
    """Whole numbers become one choice among their combinations. Beside floats, or where a Box or
    a Dict has too many, they join a vector. If `flat`, so does a Box of floats of any shape.
    """
    space: Any = env.action_space
    leaves: list[Any] = [leaf for _, leaf in leaves_of(space, [])]
    if isinstance(space, gym.spaces.Discrete) or not leaves:
        return env
    if not all(isinstance(leaf, _WHOLE | gym.spaces.Box) for leaf in leaves):
        return env
    if isinstance(space, gym.spaces.Box) and _is_float(space):
        if bound and lacks_bound(space).any():
            low, high = _ends(space, bound).astype(space.dtype)
            bounded = gym.spaces.Box(low, high, dtype=low.dtype)
            env = gym.wrappers.TransformAction(env, lambda action: action, space := bounded)
        if not flat or len(space.shape) == 1:
            return env
        return gym.wrappers.TransformAction(
            env, lambda row: np.reshape(row, space.shape), gym.spaces.flatten_space(space)
        )
    ends = [_ends(leaf, bound).reshape(2, -1) for leaf in leaves]
    low, high = np.hstack(ends)
    sizes = [int(size) for size in high - low + 1]
    if not any(map(_is_float, leaves)) and math.prod(sizes) <= MAX_CHOICES:
        return gym.wrappers.TransformAction(
            env,
            lambda joint: _assembled(space, iter(low + np.unravel_index(joint, sizes))),
            gym.spaces.Discrete(math.prod(sizes)),
        )
    if isinstance(space, _WHOLE):
        raise InputError(
            f"{space} has {math.prod(sizes)} joint actions. The limit is {MAX_CHOICES}"
        )
    # Each whole number gets an equal stretch of its entry, and is found again by rounding.
    margin = np.hstack(
        [
            np.full(own.shape[1], 0.5 * (not _is_float(leaf)))
            for own, leaf in zip(ends, leaves, strict=True)
        ]
    )
    return gym.wrappers.TransformAction(
        env,
        lambda row: _assembled(space, iter(np.clip(row, low, high))),
        gym.spaces.Box(np.float32(low - margin), np.float32(high + margin)),
    )


def _is_float(leaf: Any) -> bool:
    return bool(leaf.dtype.kind == "f")


def _ends(leaf: Any, bound: float | None) -> NDArray[np.float64]:
    """The lowest and the highest values: [2, ...]."""
    if not isinstance(leaf, gym.spaces.Box):
        count = 2 if isinstance(leaf, gym.spaces.MultiBinary) else getattr(leaf, "nvec", None)
        first = np.zeros(leaf.shape) + getattr(leaf, "start", 0)
        return np.stack([first, first + (leaf.n if count is None else count) - 1])
    ends, lacking = np.array([leaf.low, leaf.high], np.float64), lacks_bound(leaf)
    if not lacking.any():
        return ends
    if not bound:
        raise InputError(f"the environment's actions need bounds, and have {unfit(leaf)}")
    reach = bound if _is_float(leaf) else math.floor(bound)
    ends = np.where(lacking, np.multiply.outer([-reach, reach], np.ones(leaf.shape)), ends)
    if (ends[0] >= ends[1])[lacking.any(axis=0)].any():
        raise InputError(f"env.action_bound ({bound:g}) leaves no room in {leaf}. Raise it")
    return ends


def _assembled(space: Any, numbers: Iterator[float]) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _assembled(inner, numbers) for key, inner in space.spaces.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_assembled(inner, numbers) for inner in space.spaces)
    values = np.fromiter(numbers, np.float64, math.prod(space.shape)).reshape(space.shape)
    if isinstance(space, gym.spaces.Discrete):
        return round(float(values))
    return np.array(values if _is_float(space) else np.rint(values), space.dtype)
