"""A goal-conditioned policy that tells a search where to start."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.swm.compact.mlp import ResidualMlp
from swm_ray.swm.compact.past import LatentScale, Past
from swm_ray.swm.compact.settings import ProposalConfig
from swm_ray.training.objective import Loss, as_loss
from swm_ray.training.standardiser import Standardiser

_CHANGE_WEIGHT = 0.05


@dataclass(frozen=True)
class ProposalSizes:
    width: int
    history: int
    frameskip: int
    action: int
    discrete: bool


class Hindsight(NamedTuple):
    """Recorded steps, each with a later frame of its episode as the goal."""

    latents: Tensor  # [B, history + 1, width]
    actions: Tensor  # [B, history * frameskip, A], in the environment's units
    goals: Tensor  # [B, width]
    left: Tensor  # [B]: model steps to the goal


class LearnedProposal(nn.Module):
    """It also predicts where its actions lead, so it makes a whole plan with no dynamics model."""

    def __init__(self, config: ProposalConfig, sizes: ProposalSizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        self.scale = LatentScale(sizes.width)
        self.action_scale = Standardiser((sizes.action,), (sizes.action,))
        actions = sizes.frameskip * sizes.action
        inputs = self.scale.input_width(sizes.history, actions) + 2 * sizes.width + config.horizon
        self.network = ResidualMlp(inputs, config.hidden, actions + sizes.width, config.blocks)

    def stored_settings(self) -> dict[str, Any]:
        return {"config": self.config.model_dump(), "sizes": asdict(self.sizes)}

    def forward(self, past: Past, goals: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised actions or logits [B, frameskip, A], and the latent's change in steps."""
        way = (goals - past.latents[:, -1]) / (2 * self.scale.step)
        clock = 2.0 * functional.one_hot(
            left.clamp_max(self.config.horizon) - 1, self.config.horizon
        )
        inputs = [*self.scale.inputs(past), self.scale.place(goals), way, clock]
        outputs, width = self.network(torch.cat(inputs, dim=1)).float(), self.sizes.width
        return outputs[:, :-width].unflatten(1, (-1, self.sizes.action)), outputs[:, -width:]

    def plan(self, latents: Tensor, taken: Tensor, goal: Tensor, horizon: int) -> Tensor:
        """From the frames seen [T, width] and the actions between them, to actions [S, A].

        Both are in the environment's units. A discrete action is a row of probabilities.
        """
        past = Past.padded(latents[None], self.joined(taken[None]), self.sizes.history)
        return self.follow(past, goal, torch.arange(horizon, 0, -1, device=goal.device))

    def follow(self, past: Past, goal: Tensor, countdown: Tensor) -> Tensor:
        """One model step for each entry of `countdown`, which holds the steps that are left."""
        steps = []
        for left in countdown:
            output, change = self(past, goal[None], left[None])
            steps.append(
                output.softmax(-1) if self.sizes.discrete else self.action_scale.restore(output)
            )
            past = past.then(
                past.latents[:, -1] + self.scale.step * change, self.joined(steps[-1])[:, 0]
            )
        return torch.cat(steps, dim=1)[0]

    def losses(self, batch: Hindsight) -> dict[str, Tensor]:
        past = Past(batch.latents[:, :-1], self.joined(batch.actions)[:, :-1])
        output, change = self(past.partly_forgotten() if self.training else past, *batch[2:])
        taken = batch.actions[:, -self.sizes.frameskip :]
        if self.sizes.discrete:
            actions = -(taken * output.log_softmax(dim=-1)).sum(dim=-1).mean(dim=1)
        else:
            actions = _robust(output, self.action_scale(taken)).mean(dim=(1, 2))
        moved = (batch.latents[:, -1] - batch.latents[:, -2]) / self.scale.step
        changes = _robust(change, moved).sum(dim=1)
        return {"loss": actions + _CHANGE_WEIGHT * changes, "action_loss": actions}

    def joined(self, actions: Tensor) -> Tensor:
        shape = actions.shape[1] // self.sizes.frameskip, self.sizes.frameskip * self.sizes.action
        return self.action_scale(actions).reshape(len(actions), *shape)


class ProposalObjective(nn.Module):
    def __init__(self, model: LearnedProposal) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Hindsight) -> Loss:
        share = len(batch.goals) / self.model.config.batch
        loss, metrics = as_loss("proposal", self.model.losses(batch), share)
        return Loss(loss, metrics | {"loss": loss.detach()})


def _robust(predicted: Tensor, target: Tensor) -> Tensor:
    """Where several ways lead to a goal, this follows the commonest, and a square their mean."""
    return functional.smooth_l1_loss(predicted, target, reduction="none", beta=0.3)
