"""Trying Dreamer's environment before any work is done."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.episodes import pack_frame
from swm_ray.dreamer.env import build_agent_env
from swm_ray.dreamer.recorded import RecordedSteps
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.engine.init import starting_run
from swm_ray.envs.checks import tried, warn_if_blank
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.stream import Stream
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.run_folder import RunFolder

_AGENT_STEPS = 20


def try_acting(config: DreamerConfig, memo: dict[Any, Any]) -> tuple[Layout, int, list[NDArray]]:
    """The layout, the stored bytes of one step, and any frames that were seen."""
    key = config.model_dump_json(include={"env": True, "atc": {"enabled", "shift"}})
    if key not in memo:
        with tried(config, lambda config: build_agent_env(config.env)) as env:
            latest, frames = check_acting(env, config)
            size = sum(len(pack_frame(one)) for one in latest.values())
            memo[key] = Layout.of(env.observation_space, env.action_space), size, frames
    return memo[key]


def check_sources(config: DreamerConfig, run: RunFolder | None, layout: Layout) -> int:
    """Refuse an `--init` or `--data` that does not fit. Returns the data's steps."""
    if start := starting_run(config, run):
        before = Layout.from_json(read_bundle(start.weights("agent"))["settings"]["layout"])
        if _described(before) != _described(layout):
            raise InputError(
                f"--init: {start.path} has {_described(before)}, and '{config.env.name}' "
                f"{_described(layout)}. Match its env settings, or train without --init"
            )
    if not config.data.path:
        return 0
    (data := RecordedSteps(config, layout).data).verify()
    for doubt in data.doubts if layout.image_shape else ():
        notice(doubt)
    if not config.train.length <= (steps := int(data.lengths.sum())) <= config.train.capacity:
        raise InputError(
            f"{data.where} has {steps} steps. That must lie between train.length "
            f"({config.train.length}) and train.capacity ({config.train.capacity})"
        )
    if layout.bounds:
        ours, theirs = np.reshape(layout.bounds, (2, -1)), np.array(data.action_bounds)
        ranges = f"actions within {theirs.round(3).tolist()}, and the environment {ours.tolist()}"
        if (
            beyond := np.abs(theirs - theirs.clip(*ours)) / np.ptp(ours, axis=0).clip(1e-9)
        ).max() > 2:
            raise InputError(
                f"{data.where} has {ranges}. Import with --action-scale or --relative-to"
            )
        if beyond.max() > 1e-5:
            notice(f"warning: {data.where} has {ranges}. They are clipped")
    firsts = ((one, one.store.outcomes(0)) for one in data.sets)
    for one in (one for one, first in firsts if first is None or np.isnan(first).any()):
        notice(f"{one.path} has no rewards, so it teaches what actions do, and not what they earn")
    return steps


def _described(layout: Layout) -> str:
    image = f"frames of {list(layout.image_shape)}" if layout.image_shape else "no frames"
    kind = "discrete" if layout.choices else "continuous"
    return f"{image}, {layout.vector_width} numbers and {layout.action_width} {kind} actions"


def check_acting(env: Env, config: DreamerConfig) -> tuple[dict[str, NDArray], list[NDArray]]:
    """Returns the `image` and `vector` of one observation, and the frames before it."""
    layout = Layout.of(env.observation_space, env.action_space)
    stream, rng = Stream(env, layout, seed=0), np.random.default_rng(0)
    for _ in range(_AGENT_STEPS):
        stream.step(layout.random_action(rng))
    if frames := list(stream.drain()["image"]) if layout.image_shape else []:
        warn_if_blank(frames)
    elif config.env.frames == "auto":
        notice(f"'{config.env.name}' gives no frames, so Dreamer learns from its numbers")
    else:
        notice(
            f"Dreamer learns from the numbers of '{config.env.name}'. For frames: env.frames=render"
        )
    if layout.image_shape and config.atc.enabled:
        side = min(layout.image_shape[:2])
        if config.atc.shift >= side:
            raise InputError(
                f"atc.shift ({config.atc.shift}) must be less than the frame's side ({side})"
            )
    return {k: stream.latest[k] for k in ("image", "vector") if k in stream.latest}, frames
