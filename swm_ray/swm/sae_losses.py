"""The SAE's objective (Eq. 3 to 5)."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes, in_cpu_floats, keep_top_k
from swm_ray.sparse.products import product
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.settings import SaeConfig
from swm_ray.training.auxiliary import AuxiliaryLosses
from swm_ray.training.objective import Loss, Workers

_FIRING = 1e-5


class SaeBatch(NamedTuple):
    tokens: Tensor  # [B, D]
    views: Tensor | None  # [pairs, 2, D]: one patch under two colourings


class SaeStep(NamedTuple):
    """What an auxiliary loss of the SAE is given."""

    tokens: Tensor  # [B, D]
    codes: SparseCodes  # [B, L]


def reconstruction_loss(centred: Tensor, expanded: Tensor) -> Tensor:
    """Eq. 3 as a mean over channels, per patch: [..., D] -> [...]."""
    return (centred - expanded).square().mean(dim=-1)


def aux_k_loss(
    sae: SparseAutoencoder, centred: Tensor, residual: Tensor, dead: Tensor, aux_k: int
) -> Tensor:
    """How badly the `aux_k` most excited dead units explain the residual, per patch.

    The residual is already free of the pre-bias, so their decoding must not add it again.
    """
    if in_cpu_floats(centred):  # a GPU would have to stop and tell which units are dead
        encoder, bias, decoder = sae.encoder[dead], sae.encoder_bias[dead], sae.decoder[:, dead]
    else:
        encoder, bias, decoder = sae.encoder * dead[:, None], sae.encoder_bias * dead, sae.decoder
    activations = functional.linear(centred, encoder, bias)
    revived = keep_top_k(activations, aux_k) if aux_k < len(bias) else activations.relu()
    return reconstruction_loss(residual.detach(), functional.linear(revived, decoder))


def contrastive_loss(
    anchors: SparseCodes, positives: SparseCodes, batch: Tensor, first_row: int, temperature: float
) -> Tensor:
    """Eq. 4 on codes of unit length, per anchor: [rows, L] -> [rows].

    `batch` holds every anchor, with ours from `first_row` on. The others are the negatives.
    """
    anchors = replace(anchors, values=anchors.values / temperature)
    positive = (anchors.values * anchors.pick(positives.to_dense())).sum(dim=-1).float()
    logits = product(anchors, batch.T).float().diagonal_scatter(positive, offset=first_row)
    return -logits.log_softmax(dim=-1).diagonal(offset=first_row)


class SaeObjective(nn.Module):
    """Eq. 5. In training it also counts the updates since each unit last fired."""

    def __init__(self, model: SparseAutoencoder, config: SaeConfig, workers: Workers) -> None:
        super().__init__()
        self.model, self.config, self.workers = model, config, workers
        self.losses = AuxiliaryLosses("sae.losses", config.losses, model)
        self.idle: Tensor
        self.register_buffer("idle", torch.zeros(model.latents, dtype=torch.int64))

    def forward(self, batch: SaeBatch) -> Loss:
        sae, config, workers = self.model, self.config, self.workers
        centred = sae.centre(tokens := batch.tokens.float())
        codes = sae.select(centred)
        expanded = sae.expand(codes)
        reconstruction = reconstruction_loss(centred, expanded).sum() / config.batch

        if self.training:
            firing = codes.values.flatten().gt(_FIRING).float()
            counts = firing.new_zeros(sae.latents).scatter_add_(0, codes.indices.flatten(), firing)
            fired = workers.total(counts) > 0
            self.idle.add_(1).masked_fill_(fired, 0)
        dead = self.idle >= config.dead_after
        residual = (centred - expanded).detach()
        moments = torch.stack([residual.sum(dim=0), residual.square().sum(dim=0)])
        mean, square = workers.total(moments) / config.batch
        variance = (square - mean.square()).mean().clamp_min(1e-12)
        aux = aux_k_loss(sae, centred, residual, dead, config.aux_k).sum() / config.batch
        aux = aux / variance * dead.any()

        loss = reconstruction + config.aux_weight * aux
        metrics = {"reconstruction": reconstruction, "aux_k": aux}
        if batch.views is not None:
            metrics["contrastive"] = self._contrast(batch.views.float())
            loss = loss + config.contrastive_weight * metrics["contrastive"]
        step, share = SaeStep(tokens, codes), len(tokens) / config.batch
        loss, metrics = self.losses(Loss(loss, metrics), sae, step, share)
        metrics |= {"loss": loss, "idle_fraction": dead.float().mean() / workers.count}
        return Loss(loss, {name: value.detach() for name, value in metrics.items()})

    def _contrast(self, views: Tensor) -> Tensor:
        sae, pairs = self.model, self.config.view_batch or self.config.batch
        codes = sae.encode(views)
        codes = replace(codes, values=functional.normalize(codes.values, dim=-1))
        anchors, positives = codes[:, 0], codes[:, 1]
        everyone, rows = self.workers.gather(anchors.to_dense(), pairs), self.workers.rows(pairs)
        losses = contrastive_loss(anchors, positives, everyone, rows.start, self.config.temperature)
        return losses.sum() / pairs
