"""The transition model's objective (Eq. 7 and its two regimes)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from swm_ray.swm.dynamics.base import Window
from swm_ray.training.objective import Loss

if TYPE_CHECKING:
    from swm_ray.swm.dynamics.vit import Latent, VitDynamics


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


def vit_loss(model: "VitDynamics", window: Window) -> Loss:
    """Teacher-forced error at every position, and error on further steps fed with predictions."""
    config, history = model.config, model.config.history
    truth, actions = model.embed(window)
    seen = truth.frames(slice(history))
    predicted = model(seen, actions[:, :history])
    metrics = {"one_step": _error(model, predicted, truth.frames(slice(1, history + 1)))}
    loss = metrics["one_step"]
    if config.rollout_steps > 1:
        begun = seen.then(model.feed_back(predicted.frames(slice(-1, None)), "topk"))
        errors = [
            _error(model, later, truth.frames(slice(at, at + 1)))
            for at, (later, _) in enumerate(model.imagine(begun, actions, "topk"), history + 1)
        ]
        metrics["multi_step"] = torch.stack(errors).mean()
        loss = (loss + torch.stack(errors).sum()) / config.rollout_steps
    return Loss(loss, {name: value.detach() for name, value in metrics.items()})


def _error(model: "VitDynamics", predicted: "Latent", target: "Latent") -> Tensor:
    """Mean over predicted channels, as this worker's part of the global batch's mean."""
    config = model.config
    if config.regime == "topk":
        visual = active_set_loss(predicted.visual, target.visual, config.inactive_weight)
    else:
        visual = full_loss(predicted.visual, target.visual)
    visual = visual.mean(dim=-1) / model.visual_scale.spread.square()
    proprio = full_loss(predicted.proprio, target.proprio.detach())
    channels = model.sizes.channels + model.proprio_width
    return (visual + proprio).mean(dim=1).sum() / (channels * config.batch)
