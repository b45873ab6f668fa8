"""Finding the class or function that makes an environment."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

from swm_ray.config.common import EnvConfig
from swm_ray.config.components import find_function, import_from, import_named
from swm_ray.errors import InputError, nearest, suggest

Env = gym.Env[Any, Any]


class Factory(NamedTuple):
    make: Callable[..., Any]
    parameters: Collection[str]  # those that settings are passed to by name
    modules: list[str]  # where it is defined

    @property
    def is_ours(self) -> bool:
        return all(module.startswith("swm_ray.") for module in self.modules)


def find_factory(config: EnvConfig) -> Factory:
    if config.entry_point is None:
        raise InputError(
            f"'{config.name}' was trained on recorded data alone, so it has no environment"
        )
    import_from(config.path)
    if config.entry_point.startswith("gym:"):
        return _registered(config.entry_point)
    make = find_function("env.entry_point", config.entry_point)
    try:
        parameters: Collection[str] = inspect.signature(make).parameters
    except (TypeError, ValueError):
        parameters = ()
    return Factory(make, parameters, [_home(make, config.entry_point)])


def _registered(entry_point: str) -> Factory:
    module, _, name = entry_point.removeprefix("gym:").rpartition(":")
    if module := module or ("ale_py" if name.startswith("ALE/") else ""):
        import_named("env.entry_point", entry_point, module)
    if name not in gym.registry:
        hint = suggest(name, gym.registry) if nearest(name, gym.registry) else ""
        remedy = (
            f"'{module}' must call gymnasium.register when it is imported"
            if module
            else "If a module registers it, write gym:<module>:<id>"
        )
        raise InputError(f"env.entry_point: Gymnasium knows no '{name}'. {hint} {remedy}")
    creator = gym.registry[name].entry_point
    if isinstance(creator, str):
        home = creator.partition(":")[0]
        import_named("env.entry_point", entry_point, home)
    else:
        home = _home(creator, module)
    # The checker's complaints would repeat in every worker, and the start has its own checks.
    return Factory(partial(gym.make, name, disable_env_checker=True), (), [module, home])


def _home(thing: Any, name: str) -> str:
    return getattr(thing, "__module__", None) or name.partition(":")[0]
