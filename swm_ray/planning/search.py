"""A planning problem in the environment's units, and the shipped planners that take one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.config.components import Component
from swm_ray.errors import InputError
from swm_ray.planning import planners
from swm_ray.planning.planners import Problem
from swm_ray.planning.settings import NoiseConfig, PlannerConfig
from swm_ray.training.standardiser import Standardiser


@dataclass(frozen=True)
class Search:
    """What a planner or a proposal is given. A discrete action is a one-hot row."""

    latent: Tensor  # of the newest observation
    goal: Tensor  # its latent
    low: Tensor  # [A]
    high: Tensor  # [A]
    config: PlannerConfig
    problem: Problem  # the same search, in the standardised units that the model takes
    scale: Standardiser
    learned: Callable[[], Tensor] | None = None  # the plan of the run's own proposal

    @property
    def steps(self) -> int:
        """Environment steps of a plan."""
        return self.problem.steps

    @property
    def discrete(self) -> bool:
        return self.problem.discrete

    @property
    def generator(self) -> torch.Generator:
        """Seeded for this plan, on the CPU."""
        return self.problem.generator

    @property
    def start(self) -> Tensor:
        """The proposal, or the rest of the last plan, and then the data's mean action: [S, A]."""
        return self.scale.restore(self.problem.start())

    def sample(self, count: int, spread: float = 1.0) -> Tensor:
        """Legal candidates [N, S, A] around the start. Each draw lasts one model step.

        `spread` is in standard deviations of the training actions.
        """
        noise = spread * self.problem.noise(count, NoiseConfig(hold=True))
        if self.discrete:
            chosen = (self.start + noise).argmax(dim=-1)
            return functional.one_hot(chosen, len(self.low)).to(self.low.dtype)
        actions = self.scale.restore(self.problem.legal(self.problem.start() + noise))
        return actions.clamp(self.low, self.high)

    def costs(self, candidates: Tensor) -> Tensor:
        """[N, S, A] -> [N], differentiable in the candidates."""
        candidates = torch.as_tensor(candidates).to(self.low)
        if candidates.shape[1:] != (self.steps, len(self.low)):
            raise InputError(
                f"search.costs needs candidates [N, {self.steps}, {len(self.low)}], "
                f"not {list(candidates.shape)}"
            )
        return self.problem.costs(self.scale(candidates))


def solve(search: Search) -> Tensor:
    """One plan [S, A] within the bounds. For MPC, that is one call of its inner planner."""
    search.config.check_actions(search.discrete)
    planner, _, proposal = search.config.plug_ins()
    if (proposed := proposal.bind()(search)) is not None:
        start = search.scale(_checked(proposal, search, proposed))
        search = replace(search, problem=search.problem._replace(warm_start=start))
    return _checked(planner, search, planner.bind()(search))


def _checked(component: Component, search: Search, actions: Any) -> Tensor:
    shape, given = (search.steps, len(search.low)), tuple(getattr(actions, "shape", ()))
    if given != shape:
        raise InputError(
            f"{component.key}: '{component.name}' must return actions {list(shape)}, "
            f"not {list(given) or type(actions).__name__}"
        )
    actions = torch.as_tensor(actions).detach().to(search.low)
    if not actions.isfinite().all():
        raise InputError(f"{component.key}: '{component.name}' gave actions that are not finite")
    return actions if search.discrete else actions.clamp(search.low, search.high)


def no_proposal(search: Search) -> None:
    """The search keeps its start."""


def learned_proposal(search: Search) -> Tensor:
    if search.learned is None:
        raise InputError(
            "planner.proposal: this run has no learned one. Train with planner.proposal=learned"
        )
    return search.learned()


def follow(search: Search) -> Tensor:
    """No search: the plan is the proposal's."""
    if search.discrete:
        return functional.one_hot(search.start.argmax(dim=-1), len(search.low)).to(search.low)
    return search.start


def cem(search: Search) -> Tensor:
    config, inside_mpc = search.config.cem, search.config.mpc.cem_iterations
    if search.config.name == "mpc" and inside_mpc:
        config = config.model_copy(update={"iterations": inside_mpc})
    method = planners.categorical_cem if search.discrete else planners.cross_entropy_method
    return search.scale.restore(method(search.problem, config))


def gd(search: Search) -> Tensor:
    return search.scale.restore(planners.gradient_descent(search.problem, search.config.gd))


def mppi(search: Search) -> Tensor:
    return search.scale.restore(planners.path_integral(search.problem, search.config.mppi))
