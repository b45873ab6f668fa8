"""The SAE's objective in dense matrices, written plainly."""

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch
from swm_ray.swm.settings import SaeConfig


def plain_top_k(activations: Tensor, top_k: int) -> Tensor:
    values, indices = activations.topk(top_k, dim=-1, sorted=False)
    return torch.zeros_like(activations).scatter(-1, indices, values.relu())


def plain_sae_loss(
    sae: SparseAutoencoder, config: SaeConfig, batch: SaeBatch, dead: Tensor
) -> Tensor:
    def activate(tokens: Tensor) -> Tensor:
        return functional.linear(sae.centre(tokens), sae.encoder, sae.encoder_bias)

    activations = activate(batch.tokens)
    residual = sae.centre(batch.tokens) - plain_top_k(activations, sae.top_k) @ sae.decoder.T
    loss, residual = residual.square().mean(), residual.detach()

    revived = plain_top_k(activations * dead, min(config.aux_k, sae.latents))
    aux = (residual - revived @ sae.decoder.T).square().mean()
    loss = loss + config.aux_weight * dead.any() * aux / residual.var(dim=0, correction=0).mean()
    if batch.views is None:
        return loss

    codes = functional.normalize(plain_top_k(activate(batch.views), sae.top_k), dim=-1)
    anchors, positives = codes.unbind(dim=1)
    logits = (anchors @ anchors.T).float().diagonal_scatter((anchors * positives).sum(dim=-1))
    labels = torch.arange(len(logits), device=logits.device)
    contrastive = functional.cross_entropy(logits / config.temperature, labels)
    return loss + config.contrastive_weight * contrastive
