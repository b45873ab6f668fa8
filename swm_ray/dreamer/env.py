"""An environment in the form that Dreamer needs."""

from typing import Any

from swm_ray.dreamer.settings import DreamerEnvConfig
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env, Factory, find_factory
from swm_ray.envs.frames import for_acting
from swm_ray.envs.loading import adopted, make_drawing, time_limited
from swm_ray.envs.pixel_noise import PixelNoise
from swm_ray.envs.repeat import ActionRepeat
from swm_ray.errors import InputError

_FORWARDED = ("action_repeat", "difficulty", "dynamic", "backgrounds", "eval_clips")


@in_time()
def build_agent_env(config: DreamerEnvConfig, split: str = "train") -> Env:
    """A class with a `split` argument is told whether it serves training or evaluation."""
    factory = find_factory(config)
    env, renders = make_drawing(config, factory, _forwarded(config, factory, split))
    repeat = 1 if "action_repeat" in factory.parameters else config.action_repeat
    return wrap_env(env, config, repeat, renders)


def wrap_env(env: Env, config: DreamerEnvConfig, repeat: int, renders: bool = False) -> Env:
    env = adopted(env, config, flat=False)
    if repeat > 1:
        env = ActionRepeat(env, repeat)
    env = for_acting(time_limited(env, config), config, renders)
    return PixelNoise(env, config.p_shift, config.noise) if config.p_shift else env


def _forwarded(config: DreamerEnvConfig, factory: Factory, split: str) -> dict[str, Any]:
    if "split" in config.kwargs:
        raise InputError("env.kwargs.split: training and evaluation each get their own. Drop it")
    arguments: dict[str, Any] = {"split": split} if "split" in factory.parameters else {}
    for key in _FORWARDED:
        value = getattr(config, key)
        if key in config.kwargs and (key in factory.parameters or factory.is_ours):
            raise InputError(f"env.kwargs.{key}: set env.{key} instead")
        if value is not None and key in factory.parameters:
            arguments[key] = value
        elif value is not None and key != "action_repeat":
            raise InputError(f"env.{key}: '{config.name}' has no such setting. Leave it out")
    # In other people's classes, `size` seldom means the frame's.
    if config.image_size and factory.is_ours and "size" in factory.parameters:
        if "size" in config.kwargs:
            raise InputError("env.kwargs.size: set env.image_size instead")
        arguments["size"] = config.image_size
    return arguments
