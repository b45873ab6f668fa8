"""Subgoals: where to go next when the goal lies beyond the search's horizon.

The actions that episodes took from frames like the present one are imagined from here, and a
learned distance picks the ending that is fewest steps from the goal.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.swm.compact.losses import length
from swm_ray.swm.compact.mlp import ResidualMlp
from swm_ray.swm.compact.past import LatentScale
from swm_ray.swm.compact.settings import SubgoalConfig
from swm_ray.training.objective import Loss, as_loss

_REACH = 2.0  # horizons, within which planning straight to the goal does better
_MOST_BEYOND = 3  # model steps past the horizon, which is as far as the proposal learns by default
_USUAL_STEP = math.sqrt(6)  # the length of a model step, in `LatentScale.step`
_TARGET_RATE = 0.02
_NEGLIGIBLE_STEPS = 2.0  # an error counts as a share of the distance plus this


@dataclass(frozen=True)
class SubgoalSizes:
    width: int
    segments: int
    frameskip: int
    action: int


class Detour(NamedTuple):
    """Two frames of an episode, and a goal that it may or may not have gone on to."""

    now: Tensor  # [B, width]
    then: Tensor
    goals: Tensor
    steps: Tensor  # [B]: model steps from `now` to `then`


class LearnedDistance(nn.Module):
    """The model steps that a good controller needs from one latent to another."""

    def __init__(self, width: int, hidden: int, blocks: int) -> None:
        super().__init__()
        self.scale = LatentScale(width)
        self.network = ResidualMlp(4 * width, hidden, 1, blocks)

    def forward(self, latents: Tensor, goals: Tensor) -> Tensor:
        """[N, width] twice -> [N]. The factor makes it vanish at the goal, which anchors it."""
        way = (goals - latents) / (_USUAL_STEP * self.scale.step)
        straight = length(way, 1e-6)[:, None]
        inputs = self.scale.place(latents), self.scale.place(goals), way / 3
        output = self.network(torch.cat([*inputs, 2 * way / (straight + 0.5)], dim=1)).float()
        return (2 * straight.sqrt() * functional.softplus(output + 1))[:, 0]


class Subgoals(nn.Module):
    starts: Tensor  # the latent at which each recorded segment begins
    actions: Tensor  # its actions, in the environment's units

    def __init__(self, config: SubgoalConfig, sizes: SubgoalSizes) -> None:
        super().__init__()
        self.config, self.sizes, steps = config, sizes, config.ahead * sizes.frameskip
        self.distance = LearnedDistance(sizes.width, config.hidden, config.blocks)
        self.register_buffer("starts", torch.zeros(sizes.segments, sizes.width))
        self.register_buffer("actions", torch.zeros(sizes.segments, steps, sizes.action))

    def stored_settings(self) -> dict[str, Any]:
        return {"config": self.config.model_dump(), "sizes": asdict(self.sizes)}

    def steps_to(self, latent: Tensor, goal: Tensor) -> Tensor:
        """Whole model steps."""
        return self.distance(latent[None], goal[None])[0].ceil().long()

    def reach(self, horizon: int) -> int:
        """The distance up to which a plan aims straight at the goal."""
        return max(round(_REACH * horizon), self.config.ahead)

    def longest(self, horizon: int) -> int:
        """The most model steps of any plan."""
        return max(horizon + _MOST_BEYOND, self.config.ahead)

    def choose(
        self, latent: Tensor, goal: Tensor, imagine: Callable[[Tensor], Tensor], count: int
    ) -> tuple[Tensor, Tensor]:
        """A subgoal [1, width], and the actions [1, S, A] that are imagined to lead there.

        `imagine` maps actions [N, S, A] to their last latents. A segment's own last frame would
        have each object a little out of place, and the controller would go and move them all.
        """
        gaps = (self.starts - latent).square().sum(dim=1)
        candidates = self.actions[gaps.topk(min(count, len(self.starts)), largest=False).indices]
        ends = imagine(candidates)
        best = self.distance(ends, goal.expand_as(ends)).argmin(dim=0, keepdim=True)
        return ends.index_select(0, best), candidates.index_select(0, best)


def expectile_loss(predicted: Tensor, target: Tensor, optimism: float) -> Tensor:
    """A target below the prediction has the weight `optimism`, and one above it the rest.

    So the distance follows the shortest ways that the data shows, and not the usual ones.
    """
    errors = ((predicted + _NEGLIGIBLE_STEPS) / (target + _NEGLIGIBLE_STEPS)).log()
    return torch.where(errors > 0, optimism, 1 - optimism) * errors.square()


class DistanceObjective(nn.Module):
    """d(now, goal) -> steps + d(then, goal), which joins the ways of different episodes."""

    def __init__(self, model: Subgoals) -> None:
        super().__init__()
        self.config, self.distance = model.config, model.distance
        self.target = copy.deepcopy(model.distance).requires_grad_(False)

    def forward(self, batch: Detour) -> Loss:
        with torch.no_grad():
            weights = ([*one.parameters()] for one in (self.target, self.distance))
            torch._foreach_lerp_(*weights, _TARGET_RATE)  # type: ignore[call-overload]
            wanted = batch.steps + self.target(batch.then, batch.goals)
        predicted = self.distance(batch.now, batch.goals)
        losses = {"loss": expectile_loss(predicted, wanted, self.config.optimism)}
        share = len(wanted) / self.config.batch
        loss, metrics = as_loss("subgoals", losses | {"mean_distance": predicted}, share)
        return Loss(loss, metrics | {"loss": loss.detach()})
