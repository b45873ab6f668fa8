"""Training any dynamics model on stored windows, and measuring how well it predicts them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.dynamics.base import Dynamics, History, Window
from swm_ray.training.auxiliary import AuxiliaryLosses
from swm_ray.training.objective import Loss, as_loss


class StoredWindows(NamedTuple):
    """Frames one model step apart. With `indices`, `values` are the active units of codes."""

    values: Tensor  # [B, T, P, K] or [B, T, P, D]
    indices: Tensor | None  # [B, T, P, K]
    proprio: Tensor  # [B, T, proprio]
    actions: Tensor  # [B, (T - 1) frameskip, A]

    def window(self, model: Dynamics) -> Window:
        return model.window(
            dense_visual(self.values, self.indices, model.sizes.channels),
            self.proprio,
            self.actions,
        )


def dense_visual(values: Tensor, indices: Tensor | None, channels: int) -> Tensor:
    if indices is None:
        return values.float()
    return SparseCodes(indices, values.float(), channels).to_dense()


def own_loss(model: Dynamics, window: Window) -> Loss:
    return as_loss("dynamics.model", model.loss(window), len(window.codes) / model.config.batch)


class DynamicsObjective(nn.Module):
    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model = model
        self.losses = AuxiliaryLosses("dynamics.losses", model.config.losses, model)

    def forward(self, batch: StoredWindows) -> Loss:
        window, share = batch.window(self.model), len(batch.values) / self.model.config.batch
        loss, metrics = self.losses(own_loss(self.model, window), self.model, window, share)
        return Loss(loss, metrics | {"loss": loss.detach()})


def rollout_errors(model: Dynamics, window: Window, seen: int = 1) -> Tensor:
    """Summed squared errors on the last frame: of a rollout from the first `seen`, and of rest."""
    truth = model.latents(window.codes)
    guesses = model.follow(History(truth[:, :seen], *window[1:]))[:, -1], truth[:, seen - 1]
    return torch.stack([(guess - truth[:, -1]).square().sum() for guess in guesses])
