"""From a config's `env` section to a Gymnasium environment that is known to work."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from swm_ray.config.common import EnvConfig
from swm_ray.config.dreamer import DreamerEnvConfig
from swm_ray.envs.pixel_noise import PixelNoise
from swm_ray.envs.repeat import ActionRepeat
from swm_ray.errors import InputError

Env = gym.Env[Any, Any]

_FORWARDED = {
    "action_repeat": "action_repeat",
    "image_size": "size",
    "difficulty": "difficulty",
    "dynamic": "dynamic",
    "backgrounds": "backgrounds",
}
_GOAL_METHODS = ("sample_task", "goal_distance", "is_success")


def build_env(config: EnvConfig, split: str = "train") -> Env:
    """A class with a `split` argument is told whether it serves training or evaluation."""
    factory = _factory(config)
    accepted, arguments = _parameters(factory), dict(config.kwargs)
    if isinstance(config, DreamerEnvConfig):
        arguments |= _forwarded(config, accepted) | (
            {"split": split} if "split" in accepted else {}
        )
    try:
        env = factory(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"env.kwargs: {config.entry_point} refused them: {error}") from None
    if not isinstance(env, gym.Env):
        raise InputError(f"env.entry_point: '{config.entry_point}' is no Gymnasium environment")
    if not isinstance(config, DreamerEnvConfig):
        return env
    return wrap_env(env, config, 1 if "action_repeat" in accepted else config.action_repeat)


def wrap_env(env: Env, config: DreamerEnvConfig, repeat: int) -> Env:
    if repeat > 1:
        env = ActionRepeat(env, repeat)
    if config.time_limit:
        env = gym.wrappers.TimeLimit(env, config.time_limit)
    return PixelNoise(env, config.p_shift, config.noise) if config.p_shift else env


def protocol(env: Env) -> dict[str, Any]:
    """What an environment says of the rules that it follows."""
    return env.get_wrapper_attr("protocol")() if env.has_wrapper_attr("protocol") else {}


def _factory(config: EnvConfig) -> Any:
    module, _, name = config.entry_point.partition(":")
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:  # importing runs the user's code
        absent = isinstance(error, ModuleNotFoundError)
        remedy = "Install it, or run from the folder that holds it" if absent else "Mend that file"
        raise InputError(
            f"env.entry_point: cannot load '{config.entry_point}': "
            f"{type(error).__name__}: {error}. {remedy}"
        ) from None


def _parameters(factory: Any) -> Collection[str]:
    try:
        return inspect.signature(factory).parameters
    except (TypeError, ValueError):
        return ()


def _forwarded(config: DreamerEnvConfig, accepted: Collection[str]) -> dict[str, Any]:
    if "split" in config.kwargs:
        raise InputError("env.kwargs.split: training and evaluation each get their own. Drop it")
    arguments = {}
    for key, argument in _FORWARDED.items():
        value = getattr(config, key)
        if argument in config.kwargs and (value is not None or key != "image_size"):
            raise InputError(f"env.kwargs.{argument}: set env.{key} instead")
        if value is not None and argument in accepted:
            arguments[argument] = value
        elif value is not None and key != "action_repeat":
            raise InputError(f"env.{key}: '{config.name}' has no such setting. Leave it out")
    return arguments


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
        world: Any = env.unwrapped
        for state in world.sample_task(np.random.default_rng(0)):
            reached = env.reset(seed=0, options={"state": np.array(state)})[1]["state"]
            require(world.is_success(reached, state), "reset() to go to options['state']")
        require(
            "proprio" in observation or not needs_proprio, "obs['proprio'] for dynamics.proprio"
        )


def source_digest(config: EnvConfig) -> str:
    """A hash of what no setting shows: a user's own class, and the names of their clips."""
    name = getattr(_factory(config), "__module__", None) or config.entry_point.partition(":")[0]
    file = None if name.startswith("swm_ray.") else getattr(sys.modules.get(name), "__file__", None)
    content = Path(file).read_bytes() if file else b""
    if folder := getattr(config, "backgrounds", None):
        from swm_ray.envs.distracting.splits import select_clips

        splits = (select_clips(folder, split).clips for split in ("train", "eval"))
        content += repr([[clip.name for clip in clips] for clips in splits]).encode()
    return hashlib.sha256(content).hexdigest() if content else ""
