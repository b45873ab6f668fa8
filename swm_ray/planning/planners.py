"""Searches over action sequences. A planner sees a cost and bounds, and nothing else.

Noise is drawn on the CPU for all candidates at once, so a seed gives the same candidates
on any device and with any chunk size.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.planning.settings import CemConfig, GdConfig, MppiConfig, NoiseConfig

Scorer = Callable[[Tensor], Tensor]  # [N, S, A] -> [N]

_WHITE = NoiseConfig()
_REFIT = 0.9  # below 1, so that an action that no elite took can come back


class Problem(NamedTuple):
    """One planning problem, in standardised action units."""

    cost: Scorer
    low: Tensor  # [A]
    high: Tensor  # [A]
    steps: int
    chunk: int
    generator: torch.Generator
    warm_start: Tensor | None = None  # [S, A]
    discrete: bool = False  # then an action is `high` in one place, and `low` in the others
    limit: float | None = None  # of an action's root mean square distance from the data's mean
    frameskip: int = 1
    draws: Iterator[Tensor] | None = None  # an exported graph's input, in place of the generator

    def random(self, draw: Callable[..., Tensor], *shape: int) -> Tensor:
        return next(self.draws).clone() if self.draws else draw(shape, generator=self.generator)

    def held_steps(self, config: NoiseConfig) -> int:
        return self.frameskip if config.hold else 1

    def legal(self, actions: Tensor) -> Tensor:
        if self.limit:
            actions = actions / (actions.square().mean(-1, True).sqrt() / self.limit).clamp_min(1)
        return actions.clamp(self.low, self.high)

    def start(self) -> Tensor:
        if self.warm_start is None:
            return self.low.new_zeros(self.steps, len(self.low))
        return self.warm_start

    def costs(self, candidates: Tensor) -> Tensor:
        """The cost of each candidate. One whose rollout diverged ranks last."""
        costs = torch.cat([self.cost(chunk) for chunk in candidates.split(self.chunk)])
        return costs.nan_to_num(nan=math.inf)

    def noise(self, count: int, config: NoiseConfig) -> Tensor:
        """Unit Gaussian [count, S, A]. Each draw is held, and correlated with the one before."""
        hold = self.held_steps(config)
        draws = math.ceil(self.steps / hold)
        noise = self.random(torch.randn, draws, count, len(self.low))
        if correlation := config.correlation:
            fresh = math.sqrt(1 - correlation**2)
            for step in range(1, draws):
                noise[step] = correlation * noise[step - 1] + fresh * noise[step]
        held = noise[torch.arange(self.steps) // hold]
        return held.transpose(0, 1).to(self.low.device, non_blocking=True)

    def around(
        self, mean: Tensor, spread: Tensor | float, config: CemConfig | MppiConfig
    ) -> Tensor:
        """Legal candidates [samples, S, A], of which the first is the mean."""
        noise = self.noise(config.samples, config)
        noise[0] = 0
        return self.legal(mean + spread * noise)


@torch.no_grad()
def cross_entropy_method(problem: Problem, config: CemConfig) -> Tensor:
    """Refit a diagonal Gaussian to the cheapest candidates: [S, A].

    Kept elites compete again at the cost that they had.
    """
    mean = problem.start()
    spread = torch.full_like(mean, config.spread)
    elites, costs = mean[None][:0], mean.new_zeros(0)
    for _ in range(config.iterations):
        fresh = problem.around(mean, spread, config)
        costs = torch.cat([costs[: config.keep], problem.costs(fresh)])
        costs, cheapest = costs.topk(config.elites, largest=False)
        elites = torch.cat([elites[: config.keep], fresh])[cheapest]
        spread, mean = torch.std_mean(elites, dim=0, correction=int(config.elites > 1))
    return elites[0] if config.result == "best" else problem.legal(mean)


@torch.no_grad()
def path_integral(problem: Problem, config: MppiConfig) -> Tensor:
    """MPPI: move to the mean of all candidates, weighted by exp(-cost / temperature): [S, A].

    A cost counts from the cheapest, in units of the median's lead, so its scale plays no part.
    """
    mean = problem.start()
    for iteration in range(config.iterations):
        candidates = problem.around(mean, config.spread * config.shrink**iteration, config)
        costs = problem.costs(candidates)
        excess = costs - costs.min()
        unit = excess.nan_to_num(posinf=math.nan).nanmedian().clamp_min(1e-30)
        logits = (-excess / (config.temperature * unit)).nan_to_num(nan=-1e30)
        mean = (logits.softmax(dim=0)[:, None, None] * candidates).sum(dim=0)
    return problem.legal(mean)


@torch.no_grad()
def categorical_cem(problem: Problem, config: CemConfig) -> Tensor:
    """Refit each step's distribution over actions, and return the cheapest candidate: [S, A].

    The search starts from the actions' shares in the data, which is what standardised zeros
    stand for. A step repeats the draw of the one before it with a probability that matches
    `hold` and `correlation`. That halves at each refit, so that single steps can be mended.
    """
    low, span = problem.low, problem.high - problem.low
    start = low.new_zeros(problem.steps, len(low))
    if problem.warm_start is not None:
        start = problem.warm_start / 2
    shares = ((start - low) / span).clamp_min(0)
    best = shares.argmax(dim=-1)
    for iteration in range(config.iterations):
        sticks = (1 - (1 - config.correlation) / problem.held_steps(config)) / 2**iteration
        draws, repeats = problem.random(torch.rand, 2, problem.steps, config.samples)
        for step in range(1, problem.steps):
            draws[step] = draws[step - 1].where(repeats[step] < sticks, draws[step])
        draws = draws.to(low.device, non_blocking=True)
        picks = (shares.cumsum(dim=-1)[:, None] <= draws[..., None]).sum(dim=-1)
        picks = picks.clamp_max(len(low) - 1).T.contiguous()
        picks[0] = best
        chosen = functional.one_hot(picks, len(low)).to(low.dtype)
        elites = problem.costs(low + span * chosen).topk(config.elites, largest=False).indices
        best = picks[elites][0]
        shares = shares.lerp(chosen[elites].mean(dim=0), _REFIT)
    return low + span * functional.one_hot(best, len(low))


def gradient_descent(problem: Problem, config: GdConfig) -> Tensor:
    """Descend the cost from random starts, projecting onto the bounds: [S, A]."""
    actions = problem.noise(config.starts, config).contiguous()
    if problem.warm_start is not None:
        actions[0] = problem.warm_start
    actions = problem.legal(actions)
    kind = torch.optim.Adam if config.optimiser == "adam" else torch.optim.SGD
    optimiser = kind([actions], lr=config.learning_rate)
    for _ in range(config.steps):
        gradients = []
        with torch.enable_grad():
            for chunk in actions.split(problem.chunk):
                leaf = chunk.detach().requires_grad_()
                gradients += torch.autograd.grad(problem.cost(leaf).sum(), leaf)
        actions.grad = torch.cat(gradients).nan_to_num(nan=0.0, posinf=0.0, neginf=0.0)
        optimiser.step()
        actions.copy_(problem.legal(actions + config.noise * problem.noise(config.starts, _WHITE)))
    with torch.no_grad():
        best = problem.costs(actions).argmin(keepdim=True)
    return actions.index_select(0, best)[0]
