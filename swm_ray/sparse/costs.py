"""What a planner minimises, and the compute that it spends doing so."""

from dataclasses import dataclass

import torch
from torch import Tensor

from swm_ray.config.swm import PlannerConfig
from swm_ray.sparse.dynamics import Dynamics, Latent


def terminal_cost(final: Latent, goal: Latent, proprio_weight: float) -> Tensor:
    """Eq. 8 as a mean over patches and channels, plus the weighted proprioception error: [N]."""
    cost = (final.visual - goal.visual).square().mean(dim=(1, 2, 3))
    if proprio_weight:
        cost = cost + proprio_weight * (final.proprio - goal.proprio).square().mean(dim=(1, 2))
    return cost


def effort(candidates: Tensor) -> Tensor:
    """The mean square of standardised actions: [N, S, A] -> [N].

    A blurred prediction is nearer to any distant goal than a sharp one, so without a price on
    actions a planner is drawn to wherever the model is least sure.
    """
    return candidates.square().mean(dim=(1, 2))


@dataclass
class RolloutCost:
    """Scores standardised candidates [N, S, A] by imagining where each of them ends.

    It adds up the compute of its calls. A backward pass counts as one more forward pass.
    """

    dynamics: Dynamics
    config: PlannerConfig
    observed: Latent  # a batch of one, at most `history` frames
    past_actions: Tensor  # standardised [1, S, A], between the observed frames
    goal: Latent
    token_ops: int = 0
    flops: int = 0

    def __call__(self, candidates: Tensor) -> Tensor:
        model, count = self.dynamics, len(candidates)
        window = Latent(*(part.expand(count, *part.shape[1:]) for part in self.observed))
        actions = model.embed_actions(
            torch.cat([self.past_actions.expand(count, -1, -1), candidates], dim=1)
        )
        passes = count * (2 if candidates.requires_grad else 1)
        frames = window.visual.shape[1]
        for _, final in model.imagine(window, actions, self.config.feedback):  # noqa: B007
            self.token_ops += passes * model.token_ops(frames)
            self.flops += passes * model.flops(frames)
            frames = min(frames + 1, model.config.history)
        cost = terminal_cost(final, self.goal, self.config.proprio_weight).float()
        if weight := self.config.effort_weight:
            cost = cost + weight * model.visual_scale.spread.square() * effort(candidates)
        return cost
