"""The base of every block of settings, and the value types that they share."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from swm_ray.buckets.path import BucketPath, as_path, is_url
from swm_ray.config.components import Component
from swm_ray.config.variables import receive, values_for_workers
from swm_ray.config.yaml_text import plain_scalar
from swm_ray.errors import suggest

_FUNCTION = r"^\w[\w.]*:\w+$"


def _known_format(version: int) -> int:
    if version != 1:
        raise ValueError(f"config format {version} is unknown to this release. Upgrade swm_ray")
    return version


def _local(path: str) -> str:
    require(not is_url(path), "must be a local or mounted folder, not a URL")
    return os.path.abspath(os.path.expanduser(path))


def _as_named(path: str) -> str:
    return str(place) if isinstance(place := as_path(path), BucketPath) else path


def _absolute(path: str) -> str:
    return _as_named(path) if is_url(path) else _local(_as_named(path))


def shipped_or_own(shipped: Collection[str]) -> AfterValidator:
    """For a key that takes a shipped name, in any letter case, or `module:name`."""

    def checked(text: str) -> str:
        if re.fullmatch(_FUNCTION, text := text.strip()):
            return text
        hint = f"{suggest(text.lower(), shipped)} " if shipped else ""
        require(
            text.lower() in shipped, f"'{text}' is unknown. {hint}Write your own as module:name"
        )
        return text.lower()

    return AfterValidator(checked)


def plain_name(text: str) -> str:
    """Text with nothing in it that a folder's name should lack."""
    return re.sub(r"[^\w .+-]+", "-", text).strip(" .+-") or "unnamed"


Format = Annotated[int, AfterValidator(_known_format)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Whole = Annotated[int, Field(ge=0, le=10**12)]
Width = Annotated[int, Field(ge=1, le=2**20)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]
Folder = Annotated[Text, AfterValidator(_as_named)]
Place = Annotated[Text, AfterValidator(_local)]
AnyPlace = Annotated[Text, AfterValidator(_absolute)]
Precision = Literal["mixed", "float32"]
Function = Annotated[str, Field(pattern=_FUNCTION)]

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Section(BaseModel):
    """Frozen settings that refuse unknown keys, and never read `true` as 1."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_type_it(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept `1e4` or `'64'` for a count, `CEM` for `cem` and `off` for false."""
        kinds = _kinds(cls.model_fields[info.field_name or ""].annotation)
        if isinstance(value, str) and Literal in kinds:
            return value.strip().lower()
        if isinstance(value, str) and bool in kinds:
            return _SWITCHES.get(value.strip().lower(), value)
        if isinstance(value, str) and kinds & {int, float}:
            value = plain_scalar(value.strip())
        if isinstance(value, float) and value.is_integer() and int in kinds:
            return int(value)
        if isinstance(value, list) and tuple in kinds:
            return tuple(value)
        return value

    def __getstate__(self) -> dict[str, Any]:
        """Settings reach a worker with the values of the variables that they name."""
        return super().__getstate__() | {"variables": values_for_workers(self.__dict__)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        receive(state.get("variables", {}), state["__dict__"])
        super().__setstate__(state)

    def plug_ins(self) -> Iterator[Component]:
        """The code that these settings name."""
        for value in self.__dict__.values():
            yield from value.plug_ins() if isinstance(value, Section) else ()

    def flat(self) -> dict[str, Any]:
        """All values under their dotted keys."""
        return flatten(self.model_dump(mode="json"))


def require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def takes_whole_numbers(schema: type[Section], dotted: str) -> bool | None:
    """None for a key inside a free-form mapping."""
    name, _, rest = dotted.partition(".")
    kinds = _kinds(annotation := schema.model_fields[name].annotation)
    if not rest:
        return int in kinds
    if name == "losses" and rest.endswith(".weight"):
        return False
    return None if dict in kinds else takes_whole_numbers(annotation, rest)  # type: ignore[arg-type]


def _kinds(annotation: Any) -> set[Any]:
    """The types that an annotation admits, with unions and constraints peeled off."""
    origin = get_origin(annotation)
    if origin in (None, Literal, tuple, dict):
        return {origin or annotation}
    parts = get_args(annotation)
    return set().union(*map(_kinds, parts[:1] if origin is Annotated else parts))
