"""Fitting the model's time step, history and horizon to a few episodes' frames."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.layers import make_layer, merge
from swm_ray.data.dataset import Dataset
from swm_ray.envs.checks import tried
from swm_ray.envs.frames import resized
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import play
from swm_ray.log import notice
from swm_ray.swm.settings import SwmConfig

_EPISODES, _STEPS = 8, 50  # that are looked at
_COARSE = (6, 6)  # in cells so large, the change grows with the way that a thing has moved
_LONGEST_SKIP = 5
_LARGEST_CHANGE = 1 / 3  # over one model step, as a share of that over many
_FEWEST_MODEL_STEPS = 6  # of a usual episode
_LONGEST_HORIZON = 8
_COLLECTED_MODEL_STEPS = 20
_LOOKED_AT: dict[str, Any] = {"env": True, "data": {"path", "collector", "collector_options"}}

_seen: dict[str, list[NDArray]] = {}  # which a sweep's trials share


def fitted(config: SwmConfig) -> SwmConfig:
    """With values for the keys that `fit` lists. They do not depend on the seed."""
    if not config.fit:
        return config
    looked_at = config.model_dump_json(include=_LOOKED_AT)
    if first := looked_at not in _seen:
        _seen[looked_at] = _episodes(config)
    values = timing(config, _seen[looked_at])
    shown = [f"{key}={values[key]}" for key in config.fit if not key.startswith("data.")]
    if first and shown:
        notice(f"Fitted to the episodes: {' '.join(shown)}")
    own = make_layer(SwmConfig, "the run", config.model_dump(mode="json").items())
    found: list[tuple[str, Any]] = [("fit", []), *((key, values[key]) for key in config.fit)]
    return merge(SwmConfig, [own, make_layer(SwmConfig, "fitted to the episodes", found)])


def timing(config: SwmConfig, episodes: Sequence[NDArray]) -> dict[str, Any]:
    """From each episode's coarse frames. A key that is not to be fitted keeps its value."""
    values, goal_steps = config.flat(), config.eval.goal_steps

    def settle(key: str, value: int) -> int:
        values[key] = value if key in config.fit else values[key]
        return values[key]

    length = int(np.median([len(frames) - 1 for frames in episodes]))
    unit = 1 if "data.frame_stride" in config.fit else config.data.frame_stride
    change = change_by_lag(episodes, max(1, min(length, _STEPS // 2)))
    slow = int((change[:_LONGEST_SKIP] <= _LARGEST_CHANGE * change.max()).cumprod().sum())
    skip = max(1, min(slow, length // _FEWEST_MODEL_STEPS) // unit) * unit
    while "data.steps" not in config.fit and skip > unit and config.data.steps % skip:
        skip -= unit
    skip = settle("dynamics.frameskip", skip)
    divides = "data.steps" in config.fit or config.data.steps % skip == 0
    stride = settle("data.frame_stride", skip if divides else 1)
    spare = length // skip - config.dynamics.rollout_steps
    # Over a single environment step a thing moves little, and a third frame steadies its speed.
    settle("dynamics.history", max(1, min(3 if skip == 1 else 2, spare)))
    reach = math.ceil(goal_steps / skip)
    horizon = max(min(reach, _LONGEST_HORIZON, length // skip), config.planner.mpc.execute or 1)
    horizon = settle("planner.horizon", horizon)
    executed = config.planner.mpc.execute or horizon
    settle("planner.max_replans", max(1, 2 * goal_steps // (skip * executed)))
    steps = max(_COLLECTED_MODEL_STEPS * skip, goal_steps)
    settle("data.steps", math.ceil(steps / stride) * stride)
    return values


def change_by_lag(episodes: Sequence[NDArray], most: int) -> NDArray:
    """The mean squared change of a frame over 1 to `most` steps."""
    changes = (
        np.concatenate([(frames[lag:] - frames[:-lag]).ravel() for frames in episodes])
        for lag in range(1, most + 1)
    )
    return np.array([np.square(one).sum() / max(1, len(one)) for one in changes])


def _episodes(config: SwmConfig) -> list[NDArray]:
    if config.data.path:
        dataset = Dataset.open(config.data.path)
        chosen = np.unique(np.linspace(0, dataset.episodes - 1, _EPISODES).astype(int))
        return [_coarse(dataset.store.excerpt(n, slice(_STEPS + 1)).frames) for n in chosen]
    data = config.data.model_copy(update={"steps": _STEPS, "frame_stride": 1})
    with tried(config, lambda config: build_env(config.env)) as env:
        return [
            _coarse(moment.observation["image"] for _, moment in play(env, data, 0, index))
            for index in range(_EPISODES)
        ]


def _coarse(frames: Iterable[NDArray]) -> NDArray:
    return np.stack([resized(frame.astype(np.float32), _COARSE) for frame in frames])
