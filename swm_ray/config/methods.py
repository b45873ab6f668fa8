"""The methods: each one's schema, and which settings each of its stages reads."""

from typing import NamedTuple, TypeVar

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.swm import SwmConfig

RunConfig = SwmConfig | DreamerConfig
Config = TypeVar("Config", bound=RunConfig)


class Stage(NamedTuple):
    reads: tuple[str, ...]  # keys or sections, apart from those of the stages before it
    budget: str | None = None  # the key whose increase extends it
    weights: str | None = None  # the bundle that it adds to the run folder
    curves: str | None = None  # the prefix of the training curves in that bundle, if it has any
    ignores: tuple[str, ...] = ()
    aside: bool = False  # whether the last stage alone builds on it
    revision: int = 1  # raised by every change to this package that changes the stage's output


class Method(NamedTuple):
    schema: type[RunConfig]
    default_env: str
    stages: dict[str, Stage]  # the last one evaluates

    @property
    def budgets(self) -> list[str]:
        return [stage.budget for stage in self.stages.values() if stage.budget]


METHODS = {
    "swm": Method(
        SwmConfig,
        "wall",
        {
            "collect": Stage(
                ("seed", "env", "data"),
                "data.episodes",
                ignores=("env.name", "env.path", "data.path", "data.holdout"),
                revision=2,
            ),
            "encode": Stage(("backbone",), weights="backbone"),
            "sae": Stage(("data.holdout", "sae"), "sae.steps", "sae", curves="sae/"),
            "route": Stage(
                ("data.holdout", "route", "dynamics.frameskip"), weights="route", aside=True
            ),
            "dynamics": Stage(
                ("data.holdout", "dynamics"), "dynamics.steps", "dynamics", curves="dynamics/"
            ),
            "plan": Stage(
                ("planner", "eval"), "eval.episodes", ignores=("planner.chunk",), revision=2
            ),
        },
    ),
    "dreamer": Method(
        DreamerConfig,
        "catch",
        {
            "train": Stage(
                ("seed", "env", "model", "atc", "policy", "train"),
                "train.steps",
                "agent",
                curves="",
                ignores=("env.name", "env.path"),
                revision=2,
            ),
            "evaluate": Stage(("eval",), "eval.episodes", revision=2),
        },
    ),
}
