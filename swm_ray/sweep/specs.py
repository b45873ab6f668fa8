"""Sweep specs: one YAML file an experiment."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from swm_ray.buckets.path import AnyPath, reached
from swm_ray.config.cards import PRESETS, shipped_folder
from swm_ray.config.layers import COMMAND_LINE, Layer, make_layer, merge
from swm_ray.config.section import Positive, Section, Seed, Text, Width, require
from swm_ray.config.yaml_text import plain_scalar, read_yaml
from swm_ray.engine.method import Mode
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice

MAX_TRIALS = 10_000

Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS)]


class Range(Section):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.low < self.high, f"low ({self.low:g}) must be below high ({self.high:g})")
        require(self.low > 0 or not self.log, "a range with log: true must lie above 0")
        return self


class SearchSpec(Section):
    algorithm: Literal["random", "optuna"] = "random"
    samples: Trials = 10
    seed: Seed = 0
    space: dict[str, Any] = Field({})


class AshaSpec(Section):
    metric: Text | None = None
    mode: Mode | None = None
    first: Annotated[float, Field(ge=0.001, lt=1)] = 0.25
    reduction: Annotated[float, Field(gt=1, le=100)] = 2.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(bool(self.metric) == bool(self.mode), "asha needs both a metric and a mode")
        return self


class TrialResources(Section):
    cpus: Width | None = None
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None
    memory_gb: Positive | None = None


class Spec(Section):
    method: Text | None = None
    preset: Literal["smoke", "cpu", "paper"] | None = None
    env: tuple[Text, ...] = ()
    seeds: tuple[Seed, ...] = (0,)
    settings: dict[str, Any] = Field({})
    grid: dict[str, Any] = Field({})
    variants: tuple[dict[str, Any], ...] = ()
    search: SearchSpec = SearchSpec()
    asha: AshaSpec = AshaSpec()
    metric: Text | None = None
    mode: Mode | None = None
    resources: TrialResources = TrialResources()
    concurrency: Trials | None = None

    @field_validator("env", "seeds", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any, info: Any) -> Any:
        if info.field_name == "seeds" and not isinstance(value, list | tuple):
            raise ValueError(f"'seeds' is {value!r}, but should be a list, as in [0, 1, 2]")
        values = list(value) if isinstance(value, list | tuple) else [value]
        if info.field_name == "seeds":
            require(bool(values), "'seeds' is empty. Give at least one")
            values = [plain_scalar(v.strip()) if isinstance(v, str) else v for v in values]
        require(len(set(map(repr, values))) == len(values), f"'{info.field_name}' repeats a value")
        return tuple(values)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(bool(self.metric) == bool(self.mode), "give both a metric and a mode, or neither")
        require(
            bool(self.search.space) or not self.search.model_fields_set,
            "'search' needs a 'space' of keys to draw",
        )
        require(
            bool(self.asha.metric) or not self.asha.model_fields_set,
            "'asha' needs a metric and a mode",
        )
        return self


def shipped_specs() -> dict[str, AnyPath]:
    return {path.stem: path for path in shipped_folder("tune_specs").glob("*.yaml")}


def find_spec(name: str) -> AnyPath:
    """A file, or a shipped spec by its bare name or by its path in a checkout."""
    path, shipped = reached(name), shipped_specs()
    if path.is_file():
        return path
    if path.parent.name in ("", "tune_specs") and path.stem.strip().lower() in shipped:
        return shipped[path.stem.strip().lower()]
    raise InputError(f"{name}: is neither a file nor a shipped spec. {suggest(path.stem, shipped)}")


def read_spec(path: AnyPath, flags: Mapping[str, Any], settings: AnyPath | None = None) -> Spec:
    """The file, then its section for the chosen preset, then the flags.

    A file of `settings` may name the preset too.
    """
    tree, source = read_yaml(path), str(path)
    if not tree:
        raise InputError(f"{path}: holds no sweep. Give it a 'grid', 'variants' or 'search'")
    sections: dict[str, Layer] = {}
    for key in [key for key in tree if key.strip().lower() == "presets"]:
        presets = tree.pop(key) or {}
        for name, section in presets.items() if isinstance(presets, dict) else [(presets, None)]:
            preset = str(name).strip().lower()
            if preset not in PRESETS or preset in sections or not isinstance(section, dict):
                raise InputError(
                    f"{path}: 'presets.{name}' should be one section for one of: "
                    f"{', '.join(PRESETS)}"
                )
            sections[preset] = make_layer(Spec, source, section.items())
    own = make_layer(Spec, source, tree.items())
    given = make_layer(Spec, COMMAND_LINE, flags.items())
    named = {k.strip().lower(): v for k, v in (read_yaml(settings) if settings else {}).items()}
    if "seed" in named:
        notice(f"warning: {settings}: a sweep takes its seeds from the spec or from --seed")
    below = make_layer(Spec, str(settings), [("preset", named.get("preset"))])
    preset = merge(Spec, [below, own, given]).preset or "cpu"
    return merge(Spec, [below, own, sections.get(preset, Layer(source, {})), given])
