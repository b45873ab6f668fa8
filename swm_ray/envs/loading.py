"""From a config's `env` section to a Gymnasium environment in the form that its method needs."""

import os
import sys
from typing import Any

import gymnasium as gym

from swm_ray.config.common import EnvConfig
from swm_ray.config.variables import expand
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env, Factory, find_factory
from swm_ray.envs.frames import Framed, chosen_images, for_planning
from swm_ray.envs.guard import guarded
from swm_ray.envs.headless import mend_renderers
from swm_ray.envs.joint_actions import with_plain_actions
from swm_ray.envs.observations import readable, with_goal_keys
from swm_ray.errors import InputError, RunError, describe


@in_time()
def build_env(config: EnvConfig) -> Env:
    """With flat actions, and observations that hold an RGB `image` and perhaps `proprio`."""
    env, _ = make_drawing(config, find_factory(config), {})
    return for_planning(time_limited(adopted(env, config, flat=True), config), config)


def make_drawing(config: EnvConfig, factory: Factory, more: dict[str, Any]) -> tuple[Env, bool]:
    """The environment as its author made it, and whether its frames come from `render()`."""
    arguments = expand(config.kwargs) | more
    env = _make(config, factory, arguments)
    if config.wrappers and "rgb_array" in env.metadata.get("render_modes", ()):  # one may draw
        env.close()
        env = _make(config, factory, {"render_mode": "rgb_array"} | arguments)
    env = _wrapped(env, config)
    modes = env.metadata.get("render_modes", ())
    draws = "rgb_array" in modes if modes else type(env.unwrapped).render is not gym.Env.render
    space = (with_goal_keys(env) if config.goal_keys else env).observation_space
    renders = config.frames == "render" or (
        config.frames == "auto" and draws and not chosen_images(space, config)
    )
    if renders:  # pygame would look for a sound card and a screen, and complain of each
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    settable = "rgb_array" in modes or "render_mode" in factory.parameters
    if renders and settable and env.render_mode != "rgb_array":
        env.close()
        env = _wrapped(_make(config, factory, arguments | {"render_mode": "rgb_array"}), config)
    if renders and not config.fine_render:
        _render_plainly(env, config.image_size or config.frame_sides[1])
    return env, renders


def _wrapped(env: Env, config: EnvConfig) -> Env:
    for wrapper in config.plug_ins():
        wrap = wrapper.bind()
        try:
            env = wrap(env)
        except Exception as error:  # the user's code
            raise InputError(
                f"{wrapper.key}: '{wrapper.name}' cannot wrap the environment: {describe(error)}"
            ) from None
        if not isinstance(env, gym.Env):
            raise InputError(f"{wrapper.key}: '{wrapper.name}' must give a Gymnasium environment")
    return env


def _render_plainly(env: Env, side: int) -> None:
    model: Any = getattr(env.unwrapped, "model", None)
    if type(model).__name__ == "MjModel" and model.vis.global_.offheight >= 2 * side:
        quality = model.vis.quality
        quality.offsamples = 0
        quality.shadowsize = min(quality.shadowsize, 1 << (2 * side - 1).bit_length())


def adopted(env: Env, config: EnvConfig, flat: bool) -> Env:
    mend_renderers()
    env = with_plain_actions(guarded(env), flat, config.action_bound)
    env = with_goal_keys(env) if config.goal_keys else env
    return readable(env) if config.frames == "observation" and not config.camera else env


def time_limited(env: Env, config: EnvConfig) -> Env:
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
