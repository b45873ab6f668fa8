"""Settings of the planners, their costs and the route."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swm_ray.config.common import Arguments
from swm_ray.config.components import Component
from swm_ray.config.section import (
    Positive,
    Section,
    Weight,
    Whole,
    Width,
    require,
    shipped_or_own,
)
from swm_ray.errors import InputError

SEARCHES = {name: f"swm_ray.planning.search:{name}" for name in ("cem", "gd", "mppi", "follow")}
COSTS = {
    "terminal": "swm_ray.planning.costs:TerminalCost",
    "nearest": "swm_ray.planning.costs:NearestCost",
    "route": "swm_ray.planning.costs:RouteCost",
}
PROPOSALS = {
    "none": "swm_ray.planning.search:no_proposal",
    "learned": "swm_ray.planning.search:learned_proposal",
}


class RouteConfig(Section):
    transitions: Annotated[int, Field(ge=1, le=10**6)] = Field(
        12_000, description="Training transitions that are sampled, at most."
    )
    components: Annotated[int, Field(ge=1, le=4096)] = Field(
        128, description="Principal components of the codes, among which the slow ones are sought."
    )
    width: Width = Field(16, description="Slow directions in which nearness is measured.")
    landmarks: Annotated[int, Field(ge=2, le=8192)] = Field(
        512, description="Frames of the graph, at most."
    )
    neighbours: Width = Field(16, description="Nearest landmarks that a frame is joined to.")


class NoiseConfig(Section):
    """How a search's random actions hang together in time."""

    hold: bool = Field(False, description="Hold each random draw for a whole model step.")
    correlation: Annotated[float, Field(ge=0, le=1)] = Field(
        0.0, description="Correlation between consecutive draws."
    )


class CemConfig(NoiseConfig):
    samples: Width = Field(300, description="Candidates per iteration.")
    elites: Width = Field(
        30, description="Cheapest candidates, to which the sampling distribution is refitted."
    )
    iterations: Width = Field(30, description="Rounds of sampling and refitting.")
    spread: Positive = Field(
        1.0, description="Initial sampling noise, in standard deviations of the data's actions."
    )
    keep: Whole = Field(0, description="Elites that compete again in the next iteration.")
    result: Literal["mean", "best"] = Field(
        "mean", description="Which plan to return from the final elites."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.elites <= self.samples,
            f"planner.cem.elites ({self.elites}) cannot exceed planner.cem.samples "
            f"({self.samples})",
        )
        return self


class MppiConfig(NoiseConfig):
    samples: Width = Field(300, description="Candidates per iteration.")
    iterations: Width = Field(10, description="Moves of the mean.")
    spread: Positive = Field(
        1.0, description="Initial sampling noise, in standard deviations of the data's actions."
    )
    shrink: Annotated[float, Field(gt=0, le=1)] = Field(
        0.8, description="Multiplies the standard deviation at each iteration."
    )
    temperature: Positive = Field(
        0.1, description="In units of the gap between the median cost and the lowest."
    )


class GdConfig(NoiseConfig):
    steps: Width = Field(1000, description="Gradient steps.")
    optimiser: Literal["sgd", "adam"] = Field("sgd", description="`sgd` is plain descent.")
    learning_rate: Positive = Field(1.0, description="Step size, in units of the data's spread.")
    noise: Weight = Field(0.003, description="Standard deviation of the noise added each step.")
    starts: Width = Field(1, description="Random starts. The cheapest result is the plan.")


class MpcConfig(Section):
    inner: Annotated[str, shipped_or_own(SEARCHES)] = Field(
        "cem",
        description="The planner that MPC calls: `cem`, `gd`, `mppi`, `follow` or "
        "`module:function`.",
    )
    execute: Width | None = Field(
        None, description="Model steps executed before replanning. Null: the whole horizon."
    )
    on_time: bool = Field(
        False,
        description="Shorten each plan by the steps that were executed, so that all aim at one "
        "moment. After that moment the horizon is whole again.",
    )
    cem_iterations: Width | None = Field(
        10, description="CEM's refits inside MPC. Null: `planner.cem.iterations`."
    )


class PlannerConfig(Section):
    name: Annotated[str, shipped_or_own([*SEARCHES, "mpc"])] = Field(
        "mpc",
        description="`cem`, `gd`, `mppi`, `follow` and `module:function` make one open-loop plan. "
        "`mpc` replans.",
    )
    options: Arguments = Field({}, description="Keyword arguments of your planner.")
    cost: Annotated[str, shipped_or_own(COSTS)] = Field(
        "terminal",
        description="`terminal` (the last frame's distance from the goal), `nearest` (the least at "
        "any replanning), `route` (the shortest path in the training data) or `module:function`.",
    )
    cost_options: Arguments = Field({}, description="Keyword arguments of your cost.")
    proposal: Annotated[str, shipped_or_own(PROPOSALS)] = Field(
        "none", description="Where a search starts: `none`, `learned` or `module:function`."
    )
    proposal_options: Arguments = Field({}, description="Keyword arguments of your proposal.")
    subgoals: bool = Field(False, description="If the goal is far, aim at a place on the way.")
    lengthen: bool = Field(
        False,
        description="With subgoals, give a plan as many steps as the episodes needed for such a "
        "distance. This suits episodes that head for goals, and harms with random ones.",
    )
    subgoal_candidates: Width = Field(
        64, description="Recorded segments that are imagined to choose one subgoal."
    )
    horizon: Annotated[int, Field(ge=1, le=4096)] = Field(5, description="Model steps per plan.")
    max_replans: Width = Field(
        5, description="Plans per attempt under MPC, unless `eval.budget` is set."
    )
    proprio_weight: Weight = Field(0.0, description="Weight of proprioception in the cost.")
    effort_weight: Weight = Field(
        0.0, description="Weight of the actions' squared distance from the data's mean action."
    )
    action_limit: Positive | None = Field(
        None, description="Keeps actions within this many standard deviations of the data's mean."
    )
    feedback: Literal["topk", "relu"] = Field(
        "topk", description="Applied to a predicted code before it is fed back."
    )
    chunk: Width = Field(32, description="Candidates rolled out at once. Bounds the memory.")
    cem: CemConfig = CemConfig()
    gd: GdConfig = GdConfig()
    mppi: MppiConfig = MppiConfig()
    mpc: MpcConfig = MpcConfig()

    def plug_ins(self) -> Iterator[Component]:
        """The planner, the cost and the proposal."""
        key = "planner.mpc.inner" if self.name == "mpc" else "planner.name"
        yield Component(key, self.search, SEARCHES, self.options, "planner.options", 1, 0)
        yield Component(
            "planner.cost", self.cost, COSTS, self.cost_options, "planner.cost_options", 2, 1
        )
        options = self.proposal_options, "planner.proposal_options"
        yield Component("planner.proposal", self.proposal, PROPOSALS, *options, 1, 0)

    def unread(self, key: str) -> str | None:
        """Why a key of this section has no effect, if it has none."""
        section, in_mpc = key.partition(".")[0], self.name == "mpc"
        with_subgoals = section in ("subgoal_candidates", "lengthen")
        if (with_subgoals or section in ("mpc", "max_replans", "subgoals")) and not in_mpc:
            return f"planner.name is {self.name}"
        if with_subgoals and not self.subgoals:
            return "planner.subgoals is false"
        if section in ("cem", "gd", "mppi") and section != self.search:
            return (
                f"planner.mpc.inner is {self.mpc.inner}"
                if in_mpc
                else f"planner.name is {self.name}"
            )
        if key == "cem.iterations" and in_mpc and self.mpc.cem_iterations:
            return "MPC reads planner.mpc.cem_iterations"
        return None

    def check_actions(self, discrete: bool) -> None:
        if discrete and self.search in ("gd", "mppi"):
            key = "planner.mpc.inner" if self.name == "mpc" else "planner.name"
            raise InputError(f"{key}: {self.search} cannot plan over discrete actions. Use cem")

    @property
    def takes_subgoals(self) -> bool:
        """A single plan would end at the first."""
        return self.subgoals and self.name == "mpc"

    @property
    def search(self) -> str:
        """The planner that makes each single plan."""
        return self.mpc.inner if self.name == "mpc" else self.name

    def schedule(self, frameskip: int, budget: int | None) -> list[int]:
        """The environment steps that an attempt executes of each plan."""
        each = self.executed_steps * frameskip
        total = budget or self.max_replans * each
        return [min(each, total - at) for at in range(0, total if self.name == "mpc" else 1, each)]

    def horizon_after(self, done: int, allowed: int | None) -> int:
        """Of the plan that is made after `done` of the `allowed` model steps."""
        if not (self.name == "mpc" and self.mpc.on_time):
            return self.horizon
        lap = self.executed_steps * -(-self.horizon // self.executed_steps)
        left = self.horizon - done % lap
        return min(left, allowed - done) if allowed and allowed > done else left

    @property
    def executed_steps(self) -> int:
        """Model steps of each plan that reach the environment."""
        return (self.name == "mpc" and self.mpc.execute) or self.horizon

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.executed_steps <= self.horizon,
            f"planner.mpc.execute ({self.mpc.execute}) cannot exceed planner.horizon "
            f"({self.horizon})",
        )
        require(
            self.search != "follow" or self.proposal != "none",
            "the planner 'follow' needs a planner.proposal to follow. Set one, or search with cem",
        )
        return self
