"""From a config's `env` section to a Gymnasium environment in the form that its method needs."""

import os
import sys
from typing import Any

import gymnasium as gym

from swm_ray.config.common import EnvConfig
from swm_ray.config.dreamer import DreamerEnvConfig
from swm_ray.config.variables import expand
from swm_ray.envs.actions import with_plain_actions
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env, Factory, find_factory
from swm_ray.envs.frames import Framed, chosen_images, for_acting, for_planning
from swm_ray.envs.guard import guarded
from swm_ray.envs.headless import mend_renderers
from swm_ray.envs.pixel_noise import PixelNoise
from swm_ray.envs.repeat import ActionRepeat
from swm_ray.errors import InputError, RunError, describe

_FORWARDED = ("action_repeat", "difficulty", "dynamic", "backgrounds")


@in_time()
def build_env(config: EnvConfig, split: str = "train") -> Env:
    """A class with a `split` argument is told whether it serves training or evaluation."""
    factory, arguments = find_factory(config), expand(config.kwargs)
    if isinstance(config, DreamerEnvConfig):
        arguments |= _forwarded(config, factory, split)
    env = _make(config, factory, arguments)
    modes = env.metadata.get("render_modes", ())
    draws = "rgb_array" in modes if modes else type(env.unwrapped).render is not gym.Env.render
    renders = config.frames == "render" or (
        config.frames == "auto" and draws and not chosen_images(env.observation_space, config)
    )
    if renders:  # pygame would look for a sound card and a screen, and complain of each
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    settable = "rgb_array" in modes or "render_mode" in factory.parameters
    if renders and settable and env.render_mode != "rgb_array":
        env.close()
        env = _make(config, factory, arguments | {"render_mode": "rgb_array"})
    if not isinstance(config, DreamerEnvConfig):
        return for_planning(_limited(_adopted(env, flat=True), config), config)
    repeat = 1 if "action_repeat" in factory.parameters else config.action_repeat
    return wrap_env(env, config, repeat, renders)


def wrap_env(env: Env, config: DreamerEnvConfig, repeat: int, renders: bool = False) -> Env:
    env = _adopted(env, flat=False)
    if repeat > 1:
        env = ActionRepeat(env, repeat)
    env = for_acting(_limited(env, config), config, renders)
    return PixelNoise(env, config.p_shift, config.noise) if config.p_shift else env


def _adopted(env: Env, flat: bool) -> Env:
    mend_renderers()
    return with_plain_actions(guarded(env), flat)


def _limited(env: Env, config: EnvConfig) -> Env:
    return gym.wrappers.TimeLimit(env, config.time_limit) if config.time_limit else env


def hook(env: Env, name: str) -> Any:
    """An optional method of the environment or of a wrapper round it."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def protocol(env: Env) -> dict[str, Any]:
    """What an environment says of the rules that it follows."""
    facts: dict[str, Any] = (hook(env, "protocol") or dict)()
    while isinstance(env, gym.Wrapper) and not isinstance(env, Framed):
        env = env.env
    return facts | ({"frames": "render"} if isinstance(env, Framed) and env.renders else {})


def _make(config: EnvConfig, factory: Factory, arguments: dict[str, Any]) -> Env:
    mend_renderers()  # it may draw while it is made
    try:
        env = factory.make(**arguments)
    except InputError:
        raise
    except RunError as error:
        raise InputError(f"env.entry_point: cannot make '{config.entry_point}': {error}") from None
    except (Exception, SystemExit) as error:  # the user's code
        refused = config.kwargs and isinstance(error, TypeError | ValueError)
        raise InputError(
            f"env.kwargs: {config.entry_point} refused them: {describe(error)}"
            if refused
            else f"env.entry_point: cannot make '{config.entry_point}': {describe(error)}"
        ) from None
    if not isinstance(env, gym.Env):
        raise InputError(
            f"env.entry_point: '{config.entry_point}' is no Gymnasium environment. It must "
            "inherit from gymnasium.Env. One for the old gym package needs porting"
        )
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise InputError(f"env.entry_point: '{config.entry_point}' needs an {name}")
    return env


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
