"""Settings of the episodes that a method trains on."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from swm_ray.config.common import Arguments
from swm_ray.config.components import Component
from swm_ray.config.section import (
    AnyPlace,
    Positive,
    Section,
    Text,
    Width,
    require,
)

# By name, so that a task's simulator is imported only when its collector is used.
COLLECTORS = {
    "uniform": "swm_ray.envs.collectors:uniform",
    "uniform_legs": "swm_ray.envs.collectors:uniform_legs",
    "wall_walk": "swm_ray.envs.collectors:wall_walk",
    "wall_legs": "swm_ray.envs.collectors:wall_legs",
    "maze_legs": "swm_ray.envs.maze:maze_legs",
    "pusht_pusher": "swm_ray.envs.pusher:pusht_pusher",
}


def collector(
    key: str,
    name: str,
    shipped: Mapping[str, str] = COLLECTORS,
    options: Mapping[str, Any] = {},
    options_key: str = "",
) -> Component:
    offered = "observation", "model", "interest"
    return Component(key, name, shipped, options, options_key, given=3, offered=offered)


def _one_or_several(given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
    if not isinstance(given, tuple):
        return given
    require(len({*given}) == len(given), "data.path names a data set twice. Weigh it instead")
    return given if len(given) > 1 else next(iter(given), None)


Places = Annotated[AnyPlace | tuple[AnyPlace, ...] | None, AfterValidator(_one_or_several)]


def listed_paths(path: Any) -> tuple[str, ...]:
    """Of a value of `data.path`."""
    return tuple(map(str, path if isinstance(path, list | tuple) else [path] * bool(path)))


class DataConfig(Section):
    path: Places = Field(
        None, description="An imported data set, or a list of them, in place of collecting."
    )
    weights: tuple[Positive, ...] = Field(
        (), description="Each data set's part of every batch, as `[3, 1]`. Empty: by their sizes."
    )
    collector: Text = Field(
        "uniform_legs", description="The policy that gathers episodes, or `module:function`."
    )
    collector_options: Arguments = Field({}, description="Keyword arguments of your collector.")
    episodes: Annotated[int, Field(ge=2, le=10**7)] = Field(
        1920, description="Episodes to use, held-out ones included."
    )
    steps: Width = Field(50, description="Environment steps of a collected episode.")
    frame_stride: Width = Field(1, description="Keep every n-th frame. Must divide the frameskip.")
    holdout: Annotated[float, Field(gt=0, le=0.5)] = Field(
        0.1, description="Share of the episodes that no model trains on."
    )
    shard_episodes: Width = Field(
        16, description="Episodes per shard. A worker takes one shard at a time."
    )

    @property
    def paths(self) -> tuple[str, ...]:
        return listed_paths(self.path)

    @property
    def policy(self) -> Component:
        options = self.collector_options, "data.collector_options"
        return collector("data.collector", self.collector, COLLECTORS, *options)

    def plug_ins(self) -> Iterator[Component]:
        yield self.policy

    @property
    def first_episodes(self) -> int:
        """Those that the stage `collect` gathers. A method may gather the others later."""
        return self.episodes

    @property
    def frames_per_episode(self) -> int:
        return self.steps // self.frame_stride + 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.steps % self.frame_stride == 0 or self.path is not None,
            f"data.steps ({self.steps}) must be a multiple of data.frame_stride "
            f"({self.frame_stride})",
        )
        require(
            len(self.weights) in (0, len(self.paths)),
            f"data.weights has {len(self.weights)} numbers. It needs one for each --data, of which "
            f"there are {len(self.paths)}",
        )
        require(
            self.episodes * self.holdout >= 1,
            f"data.holdout ({self.holdout}) of data.episodes ({self.episodes}) is less than one "
            "episode. Raise either",
        )
        return self
