"""The one door for code that a setting names, whether it is shipped or the user's."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from swm_ray.errors import InputError, describe, suggest


class Component(NamedTuple):
    """A shipped name or `module:name`, with its options."""

    key: str  # the setting that names it
    name: str
    shipped: Mapping[str, str] = {}  # the `module:name` behind each shipped name
    options: Mapping[str, Any] = {}
    options_key: str = ""
    given: int = 0  # how many of its first parameters the caller fills
    built_from: int | None = None  # the same for a class, where that differs. 0 refuses a class
    offered: tuple[str, ...] = ()  # later parameters that the caller fills, if it has them

    @property
    def is_shipped(self) -> bool:
        return self.name in self.shipped or self.name in self.shipped.values()

    def find(self) -> Callable[..., Any]:
        if self.name not in self.shipped and ":" not in self.name:
            raise InputError(
                f"unknown {self.key} '{self.name}'. {suggest(self.name, self.shipped)} "
                "Your own is written as module:name"
            )
        return find_function(self.key, self.shipped.get(self.name, self.name))

    def bind(self) -> Callable[..., Any]:
        """The function or class with its options, which are checked against its signature."""
        from swm_ray.config.options import checked_options

        found = self.find()
        return partial(found, **checked_options(self, found))

    def takes(self) -> list[str]:
        """Those of the offered parameters that it has. One with a value of its own is an option."""
        own = inspect.signature(self.find()).parameters if self.offered else {}
        return [
            name
            for name, one in list(own.items())[self.given :]
            if name in self.offered and (one.default is one.empty or one.default is None)
        ]

    def make(self, *arguments: Any) -> Callable[..., Any]:
        """What is then called: the function itself, or an instance of the class."""
        return self.bind()(*arguments) if inspect.isclass(self.find()) else self.bind()


_folders: list[str] = []


def import_from(folder: str | None) -> None:
    """Let the rest of this process find the user's modules in `env.path`."""
    if folder and folder not in _folders:
        _folders.append(folder)
    if folder and folder not in sys.path:
        sys.path.append(folder)


def module_folders() -> list[str]:
    return list(_folders)


def find_function(key: str, name: str) -> Callable[..., Any]:
    """What `module:attribute` names."""
    module_name, _, attribute = name.partition(":")
    if module_name.endswith(".py"):
        raise InputError(f"{key}: write '{name}' without .py, as {module_name[:-3]}:{attribute}")
    module = import_named(key, name, module_name)
    if not callable(found := getattr(module, attribute, None)):
        known = [word for word, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{key}: cannot load '{name}': that module has no class or function "
            f"'{attribute}'. {suggest(attribute, known)}"
        )
    return found


def import_named(key: str, name: str, module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        remedy = "Mend that file"
        if type(error).__name__ in ("ModuleNotFoundError", "DependencyNotInstalled"):
            remedy = (
                "Install it on every node, run from the folder that holds it, submit that folder "
                "with --working-dir, or name it in env.path"
            )
        raise InputError(f"{key}: cannot load '{name}': {describe(error)}. {remedy}") from None
