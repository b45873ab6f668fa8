"""Settings of the two kinds of evaluation: reaching goals, and gathering reward."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swm_ray.config.components import Component
from swm_ray.config.data import collector
from swm_ray.config.run import EvalConfig
from swm_ray.config.section import (
    Function,
    Positive,
    Seed,
    Text,
    Whole,
    Width,
    require,
)


class GoalEvalConfig(EvalConfig):
    episodes: Width = Field(50, description="Held-out tasks. A larger value extends a run.")
    seed: Seed | None = Field(None, description="Seeds tasks and planners. Null: the run's seed.")
    animations: Whole = Field(8, description="Episodes that the report animates.")
    terminal_baseline: bool = Field(
        False, description="Under the route cost, also plan each task with the terminal cost."
    )
    goal_steps: Width = Field(
        25, description="Steps between a start and its goal, where goals come from episodes."
    )
    collector: Text | None = Field(
        None, description="The collector whose episodes give the goals. Null: `data.collector`."
    )
    budget: Annotated[int, Field(ge=1, le=10**6)] | None = Field(
        None,
        description="Environment steps that an attempt may take, counted from its start. "
        "Null: those of `planner.max_replans` plans.",
    )
    state_entries: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = Field(
        None, description="The entries of the state, from 0, that the distance reads. Null: all."
    )
    success_distance: Positive | None = Field(
        None, description="A task is solved nearer to its goal than this."
    )
    success_rule: Function | None = Field(
        None, description="A `module:function` of the state and the goal's state, true on success."
    )

    @property
    def policy(self) -> Component | None:
        return collector("eval.collector", self.collector) if self.collector else None

    def plug_ins(self) -> Iterator[Component]:
        yield from filter(None, [self.policy])
        if self.success_rule:
            yield Component("eval.success_rule", self.success_rule, given=2)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            not (self.success_distance and self.success_rule),
            "eval.success_distance and eval.success_rule are both set. Make one of them null",
        )
        return self


class ReturnEvalConfig(EvalConfig):
    episodes: Width = Field(100, description="Episodes at the end. More extend a run.")
    actions: Literal["sample", "mode"] = Field(
        "sample", description="Whether the agent draws its action, or takes the likeliest."
    )
