"""Settings of the compressor and of what builds on its latent. The paper has none of them."""

import math
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from swm_ray.config.common import Arguments, TrainingConfig
from swm_ray.config.components import Component
from swm_ray.config.data import DataConfig, collector
from swm_ray.config.section import (
    Count,
    Positive,
    Section,
    Share,
    Weight,
    Whole,
    Width,
    require,
    shipped_or_own,
)

EXPLORERS = {"rare_changes": "swm_ray.swm.compact.exploring:rare_changes"}
MOST_ROUNDS = 12

Blocks = Annotated[int, Field(ge=1, le=256)]


class _SmallTraining(TrainingConfig):
    learning_rate: Positive = Field(4e-3, description="Constant after the warm-up.")
    warmup: Whole = Field(100, description="Updates over which the rate rises from zero.")
    averaging: Share = Field(
        0.995, description="Decay of the moving average of weights that is exported. 0: none."
    )
    clip: Positive | None = Field(1.0, description="Largest gradient norm. Null: no clipping.")
    weight_decay: Weight = Field(0.01, description="Decoupled weight decay.")
    validate_every: Count = Field(500, description="Updates between held-out measurements.")


class CompressConfig(_SmallTraining):
    steps: Count = Field(4000, description="Updates. A larger value extends a run.")
    batch: Width = Field(192, description="Pairs of frames per update, over all workers together.")
    width: Annotated[int, Field(ge=1, le=1024)] = Field(
        24, description="Numbers in the latent, per camera."
    )
    components: Annotated[int, Field(ge=1, le=4096)] = Field(
        96, description="Principal components that are kept of each patch."
    )
    patch_width: Width = Field(64, description="Width of the network that reads one patch.")
    points: Width = Field(16, description="Places in the frame that it learns to point at.")
    hidden: Width = Field(128, description="Width of the networks that work on a whole frame.")
    forward_weight: Weight = Field(0.5, description="Weight of predicting the next latent.")
    inverse_weight: Weight = Field(2.0, description="Weight of inferring the actions.")


class ProposalConfig(_SmallTraining):
    steps: Count = Field(6000, description="Updates. A larger value extends a run.")
    batch: Width = Field(384, description="Goals per update, over all workers together.")
    weight_decay: Weight = Field(0.05, description="Decoupled weight decay.")
    horizon: Annotated[int, Field(ge=1, le=256)] = Field(
        8, description="Model steps to the furthest goal that it trains on."
    )
    hidden: Width = Field(128, description="Width of its network.")
    blocks: Blocks = Field(2, description="Its residual blocks.")


class SubgoalConfig(_SmallTraining):
    steps: Count = Field(4000, description="Updates of the distance. A larger value extends a run.")
    batch: Width = Field(512, description="Goals per update, over all workers together.")
    weight_decay: Weight = Field(0.05, description="Decoupled weight decay.")
    hidden: Width = Field(128, description="Width of the distance's network.")
    blocks: Blocks = Field(2, description="Its residual blocks.")
    optimism: Annotated[float, Field(ge=0.5, lt=1)] = Field(
        0.85,
        description="The loss's expectile. 0.5 learns mean distances, and near 1 the shortest.",
    )
    ahead: Annotated[int, Field(ge=1, le=256)] = Field(3, description="Model steps to a subgoal.")
    segments: Annotated[int, Field(ge=1, le=10**6)] = Field(
        32_768, description="Stretches of recorded actions that are kept, at most."
    )


PLAIN_SHARE = 0.25  # of the robust encoder's batch, which keeps the data's own look


class RobustConfig(_SmallTraining):
    enabled: bool = Field(
        False, description="Learn to ignore changes of colour, light and background."
    )
    looks: Annotated[int, Field(ge=1, le=64)] = Field(
        3, description="Restyled copies of each frame. Each is encoded and stored."
    )
    steps: Count = Field(18_000, description="Updates. A larger value extends a run.")
    batch: Width = Field(128, description="Frames per update, over all workers together.")
    learning_rate: Positive = Field(1.5e-3, description="Constant after the warm-up.")
    averaging: Share = Field(
        0.999, description="Decay of the moving average of weights that is exported. 0: none."
    )
    weight_decay: Weight = Field(0.05, description="Decoupled weight decay.")
    left_out: Share = Field(
        0.0, description="Share of units dropped, those most sensitive to the look first."
    )
    components: Annotated[int, Field(ge=1, le=4096)] = Field(
        384, description="Principal components that are kept of each patch."
    )
    patch_width: Width = Field(128, description="Width of the network that reads the patches.")
    blocks: Blocks = Field(2, description="Its blocks, in which a patch sees its neighbours.")

    @model_validator(mode="after")
    def _every_look_is_drawn(self) -> Self:
        places = self.batch - math.ceil(PLAIN_SHARE * self.batch)
        require(
            self.looks <= places,
            f"robust.batch ({self.batch}) has room for {places} restyled frames, which is fewer "
            f"than robust.looks ({self.looks}). Raise the first or lower the second",
        )
        return self


class SwmDataConfig(DataConfig):
    rounds: Annotated[int, Field(ge=0, le=MOST_ROUNDS)] = Field(
        0,
        description="Rounds of collecting with the model so far. `data.episodes` is split "
        "between `data.collector` and the rounds, as equally as whole shards allow.",
    )

    def episodes_after(self, rounds: int) -> int:
        """A round gathers whole shards."""
        shards = math.ceil(self.episodes / self.shard_episodes)
        return min(shards * (rounds + 1) // (self.rounds + 1) * self.shard_episodes, self.episodes)

    @property
    def first_episodes(self) -> int:
        return self.episodes_after(0)

    @model_validator(mode="after")
    def _enough(self) -> Self:
        require(
            not (self.rounds and self.path),
            "data.rounds collects in an environment, so it cannot go with --data. Train on the "
            "data first, and name that run with --init",
        )
        require(
            not self.rounds or self.first_episodes * self.holdout >= 1,
            f"data.rounds ({self.rounds}) leaves {self.first_episodes} episodes for the start, of "
            f"which none would be held out. A round takes whole shards of {self.shard_episodes}. "
            "Raise data.episodes, or lower data.rounds or data.shard_episodes",
        )
        return self


class RoundsConfig(Section):
    collector: Annotated[str, shipped_or_own(EXPLORERS)] = Field(
        "rare_changes", description="What acts in a round: `rare_changes` or `module:function`."
    )
    collector_options: Arguments = Field({}, description="Keyword arguments of that collector.")
    compress_steps: Count = Field(1500, description="The compressor's updates before each round.")
    steps: Count = Field(2500, description="The dynamics' updates before each round.")

    @property
    def policy(self) -> Component:
        options = self.collector_options, "rounds.collector_options"
        return collector("rounds.collector", self.collector, EXPLORERS, *options)

    def plug_ins(self) -> Iterator[Component]:
        yield self.policy
