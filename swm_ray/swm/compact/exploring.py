"""Collecting with the model so far, toward the changes that the episodes have rarely made.

Rare places make poor goals: random actions reach most of them only by starting there. What they
lack is effects, such as moving an object.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium.spaces import Space
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.config.section import Share, Weight
from swm_ray.planning.planners import Problem, categorical_cem, cross_entropy_method
from swm_ray.planning.settings import CemConfig
from swm_ray.swm.compact.past import Past
from swm_ray.swm.inputs import for_env

if TYPE_CHECKING:
    from swm_ray.swm.model import WorldModel

_AXES = 12  # principal ones of the latent. The others hold little but noise
_SLOW = 4
_DISCOUNT = 0.7
_RIDGE = 1e-3
_HORIZON = 3
_PACES = 0.12, 0.3  # of episodes: their actions' spread, as a share of the way to a bound
_SEARCH = CemConfig(samples=48, elites=6, iterations=2, hold=True, result="mean")


def slow_directions(now: Tensor, then: Tensor, count: int) -> Tensor:
    """Of white points a step apart, twice [N, D] -> [D, count]. A step along them has length 1."""
    steps = then - now
    squares, directions = torch.linalg.eigh(steps.T @ steps / len(steps) + _RIDGE * _like(steps))
    chosen = directions[:, :count] * squares[:count].rsqrt()
    return chosen / (steps @ chosen).square().sum(dim=1).mean().sqrt().clamp_min(1e-6)


def discounted_sums(now: Tensor, then: Tensor, rewards: Tensor) -> Tensor:
    """Least-squares TD: weights [F] such that now @ w = rewards + discount * then @ w."""
    system = now.T @ (now - _DISCOUNT * then) / len(now) + _RIDGE * _like(now)
    return torch.linalg.solve(system, now.T @ rewards / len(now))


def _like(rows: Tensor) -> Tensor:
    return torch.eye(rows.shape[1]).to(rows)


def _products(points: Tensor) -> Tensor:
    """They can express the distance between two things: [..., D] -> [..., (D + 1) (D + 2) / 2]."""
    points = functional.pad(points, (0, 1), value=1.0)
    first, second = torch.triu_indices(*2 * points.shape[-1:], device=points.device)
    return points[..., first] * points[..., second]


@dataclass(frozen=True)
class Interest:
    """How much a path changes what seldom changes, and how soon such changes followed its places.

    The second part leads the search from further off than it can imagine.
    """

    mean: Tensor
    whiten: Tensor
    slow: Tensor
    prospect: Tensor

    @classmethod
    def fit(cls, pairs: Tensor) -> "Interest":
        """To latents a model step apart: [N, 2, width]."""
        mean = pairs[:, 0].mean(dim=0)
        centred = (pairs - mean).double()
        variances, axes = torch.linalg.eigh(centred[:, 0].T @ centred[:, 0] / len(pairs))
        used = variances > 0.01 * variances[-1]
        whiten = (axes * variances.rsqrt())[:, used][:, -_AXES:]
        now, then = (centred @ whiten).unbind(dim=1)
        slow = slow_directions(now, then, _SLOW)
        prospect = discounted_sums(_products(now), _products(then), _rarity(then - now, slow))
        return cls(mean, whiten.float(), slow.float(), prospect.float())

    def __call__(self, paths: Tensor) -> Tensor:
        """Latents [N, 1 + model steps, width], from the present one on -> [N]."""
        points = (paths - self.mean) @ self.whiten
        prospects = _products(points[:, 1:]) @ self.prospect
        return (_rarity(points.diff(dim=1), self.slow) + prospects).sum(dim=1)


def _rarity(steps: Tensor, slow: Tensor) -> Tensor:
    """At most 1, so that a violent change counts no more than a clear one."""
    return (steps @ slow).square().sum(dim=-1).clamp_max(1)


def rare_changes(
    space: Space,
    state: Callable[[], NDArray],
    rng: np.random.Generator,
    *,
    observation: Callable[[], Any],
    model: "WorldModel",
    interest: Callable[[Tensor], Tensor],
    effort: Weight = 1.5,
    stray: Share = 0.35,
) -> Iterator[Any]:
    """Plans for the most interest, and in the share `stray` of its model steps acts at random.

    Without those it would learn to push one object on and on, and never approach it anew.
    Each episode prices an action's distance from the middle one at half to twice `effort`.
    """
    dynamics, price = model.dynamics, effort * 2 ** rng.uniform(-1, 1)
    scale, frameskip = dynamics.action_scale, dynamics.config.frameskip
    (low, high), discrete = scale(dynamics.action_bounds), dynamics.sizes.first_choice is not None
    middle, reach = (low + high) / 2, ((high - low) / 2).clamp_min(1e-6)
    pace = rng.uniform(*_PACES)
    search = _SEARCH.model_copy(update={"spread": pace * reach.mean().item()})
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
    nothing = low.new_zeros(1, 0, frameskip * len(low))
    past = Past.padded(model.latent(observation())[None, None], nothing, dynamics.config.history)

    def cost(candidates: Tensor) -> Tensor:
        start = Past(*(part.expand(len(candidates), -1, -1) for part in past))
        later = dynamics.rollout(start, candidates.reshape(len(candidates), _HORIZON, -1))
        spent = ((candidates - middle) / reach).square().mean(dim=(1, 2)) * (not discrete)
        return _HORIZON * price * spent - interest(torch.cat([start.latents[:, -1:], later], dim=1))

    steps = _HORIZON * frameskip
    problem = Problem(cost, low, high, steps, search.samples, generator, frameskip=frameskip)

    def at_random() -> Tensor:
        """One gentle action, held for a model step."""
        noise = torch.randn(len(low), generator=generator).to(low)
        if discrete:
            return high.where(noise == noise.max(), low).expand(frameskip, -1)
        return (middle + pace * reach * noise).clamp(low, high).expand(frameskip, -1)

    plan = categorical_cem if discrete else cross_entropy_method
    while True:
        taken = at_random() if rng.random() < stray else plan(problem, search)[:frameskip]
        yield from for_env(dynamics, scale.restore(taken).clamp(*dynamics.action_bounds))
        past = past.then(model.latent(observation())[None], taken.flatten()[None])
