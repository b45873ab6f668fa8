"""Trying Dreamer's environment before any work is done."""

import numpy as np
from numpy.typing import NDArray

from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.envs.checks import warn_if_blank
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.stream import Stream
from swm_ray.errors import InputError
from swm_ray.log import notice

_AGENT_STEPS = 20


def check_acting(env: Env, config: DreamerConfig) -> dict[str, NDArray]:
    """Returns the `image` and `vector` of one observation."""
    layout = Layout.of(env.observation_space, env.action_space)
    stream, rng = Stream(env, layout, seed=0), np.random.default_rng(0)
    for _ in range(_AGENT_STEPS):
        stream.step(layout.random_action(rng))
    if layout.image_shape:
        warn_if_blank(list(stream.drain()["image"]))
    elif config.env.frames == "auto":
        notice(f"'{config.env.name}' gives no frames, so Dreamer learns from its numbers")
    if layout.image_shape and config.atc.enabled:
        side = min(layout.image_shape[:2])
        if config.atc.shift >= side:
            raise InputError(
                f"atc.shift ({config.atc.shift}) must be less than the frame's side ({side})"
            )
    return {name: stream.latest[name] for name in ("image", "vector") if name in stream.latest}
