"""From a config's `env` section to a Gymnasium environment that is known to work."""

import hashlib
import importlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from swm_ray.config.common import EnvConfig
from swm_ray.errors import InputError

Env = gym.Env[Any, Any]

_GOAL_METHODS = ("sample_task", "goal_distance", "is_success")


def build_env(config: EnvConfig) -> Env:
    module, _, name = config.entry_point.partition(":")
    try:
        factory = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"env.entry_point: cannot load '{config.entry_point}': {error}. "
            "Install its package, or run from the folder that holds it"
        ) from None
    try:
        env = factory(**config.kwargs)
    except (TypeError, ValueError) as error:
        raise InputError(f"env.kwargs: {config.entry_point} refused them: {error}") from None
    if not isinstance(env, gym.Env):
        raise InputError(f"env.entry_point: '{config.entry_point}' is no Gymnasium environment")
    return env


def check_goal_env(config: EnvConfig, needs_proprio: bool) -> None:
    """Refuse an environment that collecting or planning would fail on later."""

    def require(holds: bool, need: str) -> None:
        if not holds:
            raise InputError(f"env.entry_point: '{config.entry_point}' needs {need}")

    with build_env(config) as env:
        space = env.action_space
        bounded = isinstance(space, gym.spaces.Box) and len(space.shape) == 1 and space.is_bounded()
        require(bounded, f"a bounded, one-dimensional Box of actions, not {space}")
        for method in _GOAL_METHODS:
            require(hasattr(env.unwrapped, method), f"a method '{method}' to pose goals")
        observation, info = env.reset(seed=0)
        require(isinstance(observation, dict) and "image" in observation, "obs['image']")
        image = np.asarray(observation["image"])
        is_rgb = image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3
        require(is_rgb, f"uint8 [height, width, 3] images, not {image.dtype} {list(image.shape)}")
        require("state" in info, "info['state']")
        require(
            "proprio" in observation or not needs_proprio, "obs['proprio'] for dynamics.proprio"
        )


def source_digest(config: EnvConfig) -> str:
    """A hash of the file that defines a user's environment, so that an edit misses the cache."""
    name = config.entry_point.partition(":")[0]
    file = getattr(importlib.import_module(name), "__file__", None)
    if name.startswith("swm_ray.") or file is None:
        return ""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
