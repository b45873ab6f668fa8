"""The transition model's objective (Eq. 7 and its two regimes)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.objective import Loss
from swm_ray.sparse.codes import SparseCodes
from swm_ray.sparse.dynamics import Dynamics, Latent


class Windows(NamedTuple):
    """Frames one model step apart. With `indices`, `values` are the active units of codes."""

    values: Tensor  # [B, T, P, K] or [B, T, P, D]
    indices: Tensor | None  # [B, T, P, K]
    proprio: Tensor  # [B, T, proprio]
    actions: Tensor  # [B, (T - 1) frameskip, A]

    def visual(self, channels: int) -> Tensor:
        values = self.values.float()
        if self.indices is None:
            return values
        return SparseCodes(self.indices, values, channels).to_dense()


def full_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Squared error on every channel, per patch: [..., C] -> [...]."""
    return (predicted - target).square().sum(dim=-1)


def active_set_loss(predicted: Tensor, target: Tensor, inactive_weight: float) -> Tensor:
    """Squared error on the target's active units, per patch: [..., L] -> [...].

    The printed loss leaves inactive units free to enter the next step's top k, so their
    positive part is penalised too, unless the weight is 0.
    """
    error = torch.where(target != 0, predicted - target, inactive_weight**0.5 * predicted.relu())
    return error.square().sum(dim=-1)


class DynamicsObjective(nn.Module):
    """Teacher-forced error at every position, and error on further steps fed with predictions."""

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Windows) -> Loss:
        model, config = self.model, self.model.config
        history = config.history
        truth = model.observe(batch.visual(model.sizes.channels), batch.proprio)
        actions = model.embed_actions(model.action_scale(batch.actions))
        seen = truth.frames(slice(history))
        predicted = model(seen, actions[:, :history])
        metrics = {"one_step": self._error(predicted, truth.frames(slice(1, history + 1)))}
        loss = metrics["one_step"]
        if config.rollout_steps > 1:
            window = seen.then(model.feed_back(predicted.frames(slice(-1, None)), "topk"))
            errors = [
                self._error(later, truth.frames(slice(at, at + 1)))
                for at, (later, _) in enumerate(model.imagine(window, actions, "topk"), history + 1)
            ]
            metrics["multi_step"] = torch.stack(errors).mean()
            loss = (loss + torch.stack(errors).sum()) / config.rollout_steps
        metrics["loss"] = loss
        return Loss(loss, {name: value.detach() for name, value in metrics.items()})

    def _error(self, predicted: Latent, target: Latent) -> Tensor:
        """Mean over predicted channels, as this worker's part of the global batch's mean."""
        model, config = self.model, self.model.config
        if config.regime == "topk":
            visual = active_set_loss(predicted.visual, target.visual, config.inactive_weight)
        else:
            visual = full_loss(predicted.visual, target.visual)
        visual = visual.mean(dim=-1) / model.visual_scale.spread.square()
        proprio = full_loss(predicted.proprio, target.proprio.detach())
        channels = model.sizes.channels + model.proprio_width
        return (visual + proprio).mean(dim=1).sum() / (channels * config.batch)
