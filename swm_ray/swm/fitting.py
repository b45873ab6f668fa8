"""Fitting the crop, the model's time step, its history and its horizon to a few episodes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, resized
from swm_ray.config.layers import make_layer, merge
from swm_ray.config.run import RunConfig
from swm_ray.data.mixture import Mixture
from swm_ray.engine.collect import pictured_data
from swm_ray.envs.checks import tried
from swm_ray.envs.frames import cameras_in
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import play
from swm_ray.log import notice
from swm_ray.swm.settings import FITTED, SwmConfig

_EPISODES, _STEPS = 8, 50  # of which every frame is looked at
_MORE_EPISODES, _GLANCES = 56, 5  # which only show how far things go
_SIDE = 64  # of the frames that are looked at
_NOTICED = 16  # grey levels
_MARGIN = 0.1  # of the moving part's size, on each side
_SMALLEST_CROP, _LARGEST_CROP = 0.25, 0.6  # of a side, and of the area
_COARSE = (6, 6)  # in cells so large, the change grows with the way that a thing has moved
_LONGEST_SKIP = 5
_LARGEST_CHANGE = 1 / 3  # over one model step, as a share of that over many
_FEWEST_MODEL_STEPS = 6  # of a usual episode
_LONGEST_HORIZON = 13
_PROPOSED_BEYOND = 3  # the horizon, in model steps
_COLLECTED_MODEL_STEPS = 20
_COLLECTED_FRAMES, _MOST_EPISODES = 42_000, 8000
_READ = ("env.", "data.", "eval.goal_steps", "dynamics.rollout_steps", "planner.mpc.", *FITTED)
_LOOKED_AT: dict[str, Any] = {"env": True, "data": {"path", "collector", "collector_options"}}


class Glimpse(NamedTuple):
    """Small frames [T, side, side, 3] of each episode."""

    close: list[NDArray]  # one step apart
    far: list[NDArray]
    lasts: float  # the mean steps of those
    cameras: Cameras


_seen: dict[tuple[str, int], Glimpse] = {}  # which a sweep's trials share


def fitted(config: SwmConfig, earlier: RunConfig | None = None) -> SwmConfig:
    """With values for the keys that `fit` lists. They do not depend on the seed.

    A run that is resumed keeps its `earlier` ones, since an environment need not repeat itself.
    """
    if not config.fit:
        return config
    resumed = earlier and _premises(earlier, config.fit) == _premises(config, config.fit)
    values = earlier.flat() if earlier and resumed else _measured(config)
    found: dict[str, Any] = {key: values[key] for key in config.fit} | {"fit": []}
    own = make_layer(SwmConfig, "the run", config.model_dump(mode="json").items())
    return merge(SwmConfig, [own, make_layer(SwmConfig, "fitted to the episodes", found.items())])


def _premises(config: RunConfig, fit: Sequence[str]) -> dict[str, Any]:
    ignored = {*fit, "env.path", "data.episodes", "data.weights"}
    return {k: v for k, v in config.flat().items() if k.startswith(_READ) and k not in ignored}


def _measured(config: SwmConfig) -> dict[str, Any]:
    given = 0 if "data.steps" in config.fit else config.data.steps
    longest = max(given, _COLLECTED_MODEL_STEPS * _LONGEST_SKIP, 2 * config.eval.goal_steps)
    looked_at, path = (config.model_dump_json(include=_LOOKED_AT), longest), config.data.path
    if first := looked_at not in _seen:
        _seen[looked_at] = _recorded(pictured_data(config)) if path else _played(config, longest)
    seen, backbone = _seen[looked_at], config.backbone
    if "backbone.crop" in config.fit:
        crop = None if seen.cameras else moving_part(seen.close + seen.far)
        backbone = backbone.model_copy(update={"crop": crop})
    part = (slice(None),) * 2 if seen.cameras else backbone.part(_SIDE, _SIDE)
    coarse = [_scaled(frames[:, *part].astype(np.float32), _COARSE) for frames in seen.close]
    values = timing(config, coarse, seen.lasts)
    values["backbone.crop"] = backbone.crop and [*backbone.crop]
    if first:
        shown = (f"{key}={values[key]}" for key in config.fit if values[key])
        notice(f"Settings chosen from sample episodes: {' '.join(shown).replace(', ', ',')}")
    return values


def moving_part(episodes: Sequence[NDArray]) -> tuple[float, ...] | None:
    """The box round all pixels that ever differ, with a margin. None if that is most of the frame.

    What differs between episodes counts, since an obstacle matters though it stands still.
    """
    changes = np.ptp(np.concatenate(episodes), axis=0).max(axis=2) > _NOTICED
    if not changes.any():
        return None
    edges = []
    for line in (changes.any(axis=0), changes.any(axis=1)):
        low, high = (np.flatnonzero(line)[[0, -1]] + [0, 1]) / len(line)
        half = max((0.5 + _MARGIN) * (high - low), _SMALLEST_CROP / 2)
        low, high = (low + high) / 2 - half, (low + high) / 2 + half
        edges.append((max(0, math.floor(50 * low)) / 50, min(50, math.ceil(50 * high)) / 50))
    (left, right), (top, bottom) = edges
    return (left, top, right, bottom) if (right - left) * (bottom - top) < _LARGEST_CROP else None


def timing(config: SwmConfig, episodes: Sequence[NDArray], lasts: float) -> dict[str, Any]:
    """From each episode's coarse frames. A key that is not to be fitted keeps its value."""
    values, goal_steps = config.flat(), config.eval.goal_steps

    def settle(key: str, value: int) -> int:
        values[key] = value if key in config.fit else values[key]
        return values[key]

    length = int(np.median([len(frames) - 1 for frames in episodes]))
    cut = not ("data.steps" in config.fit or config.data.path)
    length = max(length, int(lasts)) if length == _STEPS else length  # the look was cut short
    length = min(length, config.data.steps) if cut else length
    unit = 1 if "data.frame_stride" in config.fit else config.data.frame_stride
    change = change_by_lag(episodes, max(1, min(length, _STEPS // 2)))
    slow = int((change[:_LONGEST_SKIP] <= _LARGEST_CHANGE * change.max()).cumprod().sum())
    skip = max(1, min(slow, length // _FEWEST_MODEL_STEPS) // unit) * unit
    skip = settle("dynamics.frameskip", skip)
    stride = settle("data.frame_stride", math.gcd(skip, config.data.steps) if cut else skip)
    spare = length // skip - config.dynamics.rollout_steps
    # Over a single environment step a thing moves little, and a third frame steadies its speed.
    settle("dynamics.history", max(1, min(3 if skip == 1 else 2, spare)))
    reach = math.ceil(goal_steps / skip)
    horizon = max(min(reach, _LONGEST_HORIZON, length // skip), config.planner.mpc.execute or 1)
    horizon = settle("planner.horizon", horizon)
    settle("proposal.horizon", horizon + _PROPOSED_BEYOND)
    executed = config.planner.mpc.execute or horizon
    settle("planner.max_replans", max(1, 2 * goal_steps // (skip * executed)))
    steps = max(_COLLECTED_MODEL_STEPS * skip, 2 * goal_steps)
    steps = settle("data.steps", math.ceil(steps / stride) * stride)
    frames = min(steps, lasts) // stride + 1
    settle("data.episodes", min(100 * math.ceil(_COLLECTED_FRAMES / frames / 100), _MOST_EPISODES))
    return values


def change_by_lag(episodes: Sequence[NDArray], most: int) -> NDArray:
    """The mean squared change of a frame over 1 to `most` steps.

    Frames that are alike do not count: a thing that mostly rests may still be fast.
    """

    def over(lag: int) -> float:
        moves = np.concatenate([frames[lag:] - frames[:-lag] for frames in episodes])
        changes = np.square(moves).mean(axis=tuple(range(1, moves.ndim)))
        return changes.sum() / max(1, np.count_nonzero(changes))

    return np.array([over(lag) for lag in range(1, most + 1)])


def _recorded(store: Mixture) -> Glimpse:
    def frames(count: int, kept: Any) -> list[NDArray]:
        chosen = np.unique(np.linspace(0, len(store.lengths) - 1, count).astype(int))
        return [_scaled(store.excerpt(n, kept(store.lengths[n])).frames) for n in chosen]

    return Glimpse(
        frames(_EPISODES, lambda _: slice(_STEPS + 1)),
        frames(_MORE_EPISODES, lambda length: slice(0, None, -(-length // _GLANCES))),
        store.lengths.mean() - 1,
        store.cameras,
    )


def _played(config: SwmConfig, longest: int) -> Glimpse:
    with tried(config, lambda config: build_env(config.env)) as env:

        def episode(index: int, steps: int, stride: int) -> tuple[NDArray, int]:
            data, kept = config.data.model_copy(update={"steps": steps, "frame_stride": stride}), []
            for step, (_, moment) in enumerate(play(env, data, 0, index)):
                if step % stride == 0 or moment.ended:
                    kept.append(moment.observation["image"])
            return _scaled(kept), step

        close = [episode(index, _STEPS, 1)[0] for index in range(_EPISODES)]
        far = [episode(_EPISODES + n, longest, longest // _GLANCES) for n in range(_MORE_EPISODES)]
        lasts = np.mean([steps for _, steps in far]).item()
        return Glimpse(close, [frames for frames, _ in far], lasts, cameras_in(env))


def _scaled(frames: Iterable[NDArray], size: tuple[int, int] = (_SIDE, _SIDE)) -> NDArray:
    return np.stack([resized(frame, size) for frame in frames])
