"""The convolutions of kernel 4 and stride 2, which halve or double an image's sides.

Images are [N, height, width, channels]. Weights are [coarse channels, fine channels, 4, 4].
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from swm_ray.dreamer.layers import product_dtype, suits_cpu_kernels

FEWEST_IMAGES = 8  # with fewer, as in acting, rearranging the kernel costs more than it saves
MOST_CHANNELS = 16  # of the fine image. With more, torch's own form fills the vectors


class Pixelwise(nn.Module):
    """Applies one of torch's convolutions with the channels last. The permutations copy nothing."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, images: Tensor) -> Tensor:
        layer = self.convolution
        odd = layer.output_padding if layer.transposed else [side % 2 for side in images.shape[1:3]]
        pays = len(images) >= FEWEST_IMAGES and layer.weight.shape[1] <= MOST_CHANNELS
        if pays and suits_cpu_kernels(images) and not any(odd):
            kind = product_dtype(images)
            bias = None if layer.bias is None else layer.bias.to(kind)
            return _Adjoints.apply(images.to(kind), layer.weight.to(kind), bias, layer.transposed)
        return layer(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _halve(fine: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.conv2d(fine.permute(0, 3, 1, 2), weight, bias, 2, 1).permute(0, 2, 3, 1)


def _double(coarse: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A transposed convolution as a plain one, whose channels are the pixels of a 2 x 2 block.

    A few channels alone fill few of a vector's lanes. The blocks start one row above the image.
    """
    count, height, width, channels = coarse.shape
    taps = functional.pad(weight, (1, 1)).unflatten(3, (3, 2)).unflatten(2, (2, 2)).flip(2, 4)
    kernel = taps.permute(3, 5, 1, 0, 2, 4).reshape(-1, channels, 2, 3)
    bias = None if bias is None else bias.repeat(4)
    blocks = functional.conv2d(coarse.permute(0, 3, 1, 2), kernel, bias, padding=1)
    upper, lower = blocks.permute(0, 2, 3, 1).chunk(2, dim=-1)
    fine = coarse.new_empty(count, height, 2, width, upper.shape[-1])
    fine[:, :, 0], fine[:, :, 1] = lower[:, :-1], upper[:, 1:]
    return fine.view(count, 2 * height, 2 * width, -1)


class _Adjoints(torch.autograd.Function):
    """Each of the two convolutions carries the other's gradient back."""

    @staticmethod
    def forward(
        context: Any, images: Tensor, weight: Tensor, bias: Tensor | None, doubles: bool
    ) -> Tensor:
        context.save_for_backward(images, weight)
        context.doubles = doubles
        return (_double if doubles else _halve)(images, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (images, weight), wanted = context.saved_tensors, context.needs_input_grad
        back = _halve if context.doubles else _double
        pair = (gradient, images) if context.doubles else (images, gradient)
        fine, coarse = (part.permute(0, 3, 1, 2) for part in pair)
        return (
            back(gradient, weight) if wanted[0] else None,
            conv2d_weight(fine, weight.shape, coarse, 2, 1) if wanted[1] else None,
            gradient.sum(dim=0).sum(dim=(0, 1)) if wanted[2] else None,
            None,
        )
