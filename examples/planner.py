"""A planner, a cost and a proposal. From this folder, on a finished run:

swm-ray evaluate RUN planner.mpc.inner=planner:shoot planner.options.samples=256
swm-ray evaluate RUN planner.cost=planner:final_l1 planner.proposal=planner:best_constant
"""

from torch import Tensor

from swm_ray.protocols import Search


def shoot(search: Search, samples: int = 64) -> Tensor:
    """Random shooting: draw candidates once, and keep the cheapest."""
    candidates = search.sample(samples)  # [N, steps, action_dim], within the bounds
    return candidates[search.costs(candidates).argmin()]


def final_l1(predicted: Tensor, goal: Tensor) -> Tensor:
    """[N, model steps, ...] and [...] -> [N]."""
    return (predicted[:, -1] - goal).abs().flatten(1).mean(1)


def best_constant(search: Search, samples: int = 16) -> Tensor:
    """Start the search from the best of a few plans that repeat one action."""
    candidates = search.sample(samples)[:, :1].expand(-1, search.steps, -1)
    return candidates[search.costs(candidates).argmin()]
