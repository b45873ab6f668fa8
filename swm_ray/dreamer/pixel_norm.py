"""Layer normalisation of each pixel's channels."""

from typing import Any

import torch
from torch import Tensor, nn

from swm_ray.dreamer.layers import NORM_EPSILON, suits_cpu_kernels

_LANES = 32  # of bf16 in a 512-bit vector


class PixelNorm(nn.LayerNorm):
    """On a CPU, torch's takes ten times as long in bf16 if a row is shorter than a vector."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=NORM_EPSILON)

    def forward(self, images: Tensor) -> Tensor:
        channels = images.shape[-1]
        if images.dtype != torch.bfloat16 or not suits_cpu_kernels(images) or channels >= _LANES:
            return super().forward(images)
        if _LANES % channels or images.numel() % _LANES:
            return super().forward(images.float())
        tiled = (part.repeat(_LANES // channels).bfloat16() for part in (self.weight, self.bias))
        rows = _SideBySide.apply(images.reshape(-1, _LANES), *tiled, channels)
        return rows.view(images.shape)


class _SideBySide(torch.autograd.Function):
    """Each row holds several pixels. A product with a block matrix gives each its own mean."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor, channels: int) -> Tensor:
        block = rows.new_full((channels, channels), 1 / channels)
        mean = torch.block_diag(*[block] * (_LANES // channels))
        centre = torch.eye(_LANES, dtype=rows.dtype) - mean
        centred = rows @ centre
        scale = (centred.square() @ mean).add_(NORM_EPSILON).rsqrt_()
        normal = centred.mul_(scale)
        context.save_for_backward(normal, scale, weight, mean, centre)
        return torch.addcmul(bias, normal, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        normal, scale, weight, mean, centre = context.saved_tensors
        along, weight = gradient * normal, weight[:, None]
        to_rows = (gradient @ (weight * centre)).addcmul_(normal, along @ (weight * mean), value=-1)
        return to_rows.mul_(scale), along.sum(dim=0), gradient.sum(dim=0), None
