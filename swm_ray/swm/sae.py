"""The TopK sparse autoencoder (Eq. 1 and 2)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes, Visual
from swm_ray.sparse.products import product, top_k_linear


def geometric_median(points: Tensor, iterations: int = 50) -> Tensor:
    """The point with the least summed distance to [B, D] points, by Weiszfeld's iteration."""
    median = points.mean(dim=0)
    floor = 1e-6 * points.std().clamp_min(1e-12)
    for _ in range(iterations):
        weights = 1 / (points - median).norm(dim=1).clamp_min(floor)
        median = weights @ points / weights.sum()
    return median


class SparseAutoencoder(nn.Module):
    """Codes of tokens. Tokens are divided by a stored `scale`, so their units don't matter."""

    def __init__(self, width: int, latents: int, top_k: int) -> None:
        super().__init__()
        self.latents, self.top_k = latents, top_k
        directions = functional.normalize(torch.randn(width, latents), dim=0)
        self.decoder = nn.Parameter(directions)
        self.encoder = nn.Parameter(directions.T.contiguous())
        self.encoder_bias = nn.Parameter(torch.zeros(latents))
        self.pre_bias = nn.Parameter(torch.zeros(width))
        self.scale: Tensor
        self.register_buffer("scale", torch.ones(()))

    @torch.no_grad()
    def calibrate(self, tokens: Tensor) -> None:
        """Fit the scale, the pre-bias and the encoder's gain to [B, D] training tokens.

        Scaled tokens have unit variance, and first reconstructions are as long as their inputs.
        """
        self.scale.copy_(tokens.var(dim=0, correction=0).mean().sqrt().clamp_min(1e-12))
        self.pre_bias.copy_(geometric_median(tokens / self.scale))
        centred = self.centre(tokens)
        output = self.expand(self.select(centred))
        self.encoder.mul_(centred.norm() / output.norm().clamp_min(1e-12))

    def stored_settings(self) -> dict[str, Any]:
        return {"width": len(self.pre_bias), "latents": self.latents, "top_k": self.top_k}

    def centre(self, tokens: Tensor) -> Tensor:
        """v - b_pre, in scaled units: [..., D]."""
        return tokens / self.scale - self.pre_bias

    def select(self, centred: Tensor) -> SparseCodes:
        """ReLU(TopK(W_enc (v - b_pre) + b_enc)): [..., D] -> [..., K] of L."""
        return top_k_linear(centred, self.encoder, self.encoder_bias, self.top_k)

    def expand(self, codes: Visual) -> Tensor:
        """W_dec z, without the pre-bias: [..., L] -> [..., D]."""
        return product(codes, self.decoder.T)

    def encode(self, tokens: Tensor) -> SparseCodes:
        """Eq. 1."""
        return self.select(self.centre(tokens))

    def decode(self, codes: Visual) -> Tensor:
        """Eq. 2: W_dec z + b_pre, in the tokens' own units: [..., L] -> [..., D]."""
        return (self.expand(codes) + self.pre_bias) * self.scale

    @torch.no_grad()
    def project_decoder_gradient(self) -> None:
        """Drop the part of the gradient that renormalising would undo, before Adam sees it."""
        if (gradient := self.decoder.grad) is not None:
            gradient.sub_(self.decoder * (gradient * self.decoder).sum(dim=0))

    @torch.no_grad()
    def renormalise_decoder(self) -> None:
        self.decoder.div_(self.decoder.square().sum(dim=0).sqrt())
