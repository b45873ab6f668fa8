"""Finding the code that a config names: environments, collectors and success rules."""

import importlib
import inspect
import sys
from collections.abc import Callable, Collection
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium as gym

from swm_ray.config.common import EnvConfig
from swm_ray.errors import InputError, describe, nearest, suggest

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
    if config.entry_point.startswith("gym:"):
        return _registered(config.entry_point, config.path)
    make = find_function("env.entry_point", config.entry_point, config.path)
    try:
        parameters: Collection[str] = inspect.signature(make).parameters
    except (TypeError, ValueError):
        parameters = ()
    return Factory(make, parameters, [_home(make, config.entry_point)])


def find_function(key: str, name: str, folder: str | None) -> Callable[..., Any]:
    """What `module:attribute` names."""
    module_name, _, attribute = name.partition(":")
    module = _import(key, name, module_name, folder)
    if not callable(found := getattr(module, attribute, None)):
        known = [word for word, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{key}: cannot load '{name}': that module has no class or function "
            f"'{attribute}'. {suggest(attribute, known)}"
        )
    return found


def _registered(entry_point: str, folder: str | None) -> Factory:
    module, _, name = entry_point.removeprefix("gym:").rpartition(":")
    if module := module or ("ale_py" if name.startswith("ALE/") else ""):
        _import("env.entry_point", entry_point, module, folder)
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
        _import("env.entry_point", entry_point, home, folder)
    else:
        home = _home(creator, module)
    # The checker's complaints would repeat in every worker, and the start has its own checks.
    return Factory(partial(gym.make, name, disable_env_checker=True), (), [module, home])


def _import(key: str, name: str, module: str, folder: str | None) -> ModuleType:
    if folder and folder not in sys.path:
        sys.path.append(folder)
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        remedy = "Mend that file"
        if isinstance(error, ModuleNotFoundError | gym.error.DependencyNotInstalled):
            remedy = (
                "Install it on every node, run from the folder that holds it, submit that folder "
                "with --working-dir, or name it in env.path"
            )
        raise InputError(f"{key}: cannot load '{name}': {describe(error)}. {remedy}") from None


def _home(thing: Any, name: str) -> str:
    return getattr(thing, "__module__", None) or name.partition(":")[0]
