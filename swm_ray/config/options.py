"""A component's options, checked against its signature as settings are against their schema."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, ValidationError, create_model

from swm_ray.config.components import Component
from swm_ray.config.layers import explain_fault
from swm_ray.config.section import Section
from swm_ray.config.variables import expand
from swm_ray.errors import InputError, suggest
from swm_ray.log import counted

_PLAIN = (bool, int, float, str, tuple)


def checked_options(component: Component, function: Callable[..., Any]) -> dict[str, Any]:
    """A parameter's type is its annotation, or else that of its default."""
    signature = inspect.signature(function)
    with suppress(NameError):  # of a type that is imported for checkers alone
        signature = inspect.signature(function, eval_str=True)
    built = inspect.isclass(function) and component.built_from
    given = built or component.given
    if inspect.isclass(function):
        _check_class(component, signature)
    try:
        filled = signature.bind_partial(*[None] * given).arguments
    except TypeError:
        raise InputError(
            f"{component.key}: '{component.name}' must take {counted(given, 'argument')} before "
            f"its options, and it takes {signature}"
        ) from None
    every = signature.parameters.values()
    named = (one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    known = {one.name: one for one in named if one.name not in [*filled, *component.takes()]}
    options = {}
    for written, value in expand(component.options, component.options_key).items():
        key, name = f"{component.options_key}.{written}", written.replace("-", "_")
        if name in known:
            options[name] = _typed(key, known[name], value)
        elif name in component.takes():
            raise InputError(
                f"{key}: swm_ray itself passes '{name}' to '{component.name}'. "
                "Give your option another name"
            )
        elif any(one.kind is one.VAR_KEYWORD for one in every):
            options[written] = value
        else:
            hint = suggest(name, known) if known else "It takes none."
            raise InputError(f"unknown key '{key}' for '{component.name}'. {hint}")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            remedy = f"Set {component.options_key}.{name}" if component.options_key else "Drop it"
            raise InputError(f"{component.key}: '{component.name}' needs '{name}'. {remedy}")
    return options


def _check_class(component: Component, signature: inspect.Signature) -> None:
    if component.built_from == 0:
        raise InputError(f"{component.key}: '{component.name}' is a class. Name a function")
    first = next(iter(signature.parameters.values()), None)
    takes_model = first and first.kind is not first.VAR_POSITIONAL
    if component.built_from and not (
        first and takes_model and first.default in (first.empty, None)
    ):
        raise InputError(
            f"{component.key}: a class is built as {component.name.partition(':')[2]}(model), with "
            "its options after that. Give it `def __init__(self, model)`, or name a function"
        )


def _typed(key: str, parameter: inspect.Parameter, value: Any) -> Any:
    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str):
        kind = type(parameter.default) if isinstance(parameter.default, _PLAIN) else Any
    try:
        schema = create_model("Option", __base__=Section, value=(kind, ...))
        return dict(schema.model_validate({"value": value}))["value"]
    except ValidationError as error:
        fault = {**error.errors()[0], "loc": tuple(key.split("."))}
        raise InputError(explain_fault(fault, {})) from None
    except PydanticUserError:  # a type that no setting can have, such as a tensor
        return value
