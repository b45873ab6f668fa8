"""Settings of the episodes that a method trains on."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from swm_ray.config.common import Arguments
from swm_ray.config.components import Component
from swm_ray.config.section import (
    AnyPlace,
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


class DataConfig(Section):
    path: AnyPlace | None = Field(
        None, description="An imported data set, which takes the place of collecting."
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
    shard_episodes: Width = Field(16, description="Episodes a shard, which is the unit of work.")

    @property
    def policy(self) -> Component:
        options = self.collector_options, "data.collector_options"
        return Component("data.collector", self.collector, COLLECTORS, *options, given=3)

    def plug_ins(self) -> Iterator[Component]:
        yield self.policy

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
            self.episodes * self.holdout >= 1,
            f"data.holdout ({self.holdout}) of data.episodes ({self.episodes}) is less than one "
            "episode. Raise either",
        )
        return self
