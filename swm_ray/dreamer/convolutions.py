"""The convolutions of kernel 4 and stride 2, each by the form that is fastest for its sizes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from swm_ray.dreamer import winograd
from swm_ray.sparse.codes import is_exact_cpu

# With fewer, Winograd's transforms of the images and of the kernel cost more than they save.
FEWEST_CHANNELS, FEWEST_TILES = 32, 128
_COLOURS = 4


class Pixelwise(nn.Module):
    """Applies a convolution to [N, height, width, channels]. The permutations copy nothing."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, images: Tensor) -> Tensor:
        layer = self.convolution
        if is_exact_cpu(images) and not any(layer.output_padding):
            if self._suits_winograd(images):
                return winograd.convolve(images, layer.weight, layer.transposed)
            if layer.transposed and layer.out_channels <= _COLOURS and layer.bias is not None:
                return _SubPixel.apply(images, layer.weight, layer.bias)
        return layer(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def _suits_winograd(self, images: Tensor) -> bool:
        layer, (count, height, width, _) = self.convolution, images.shape
        side = winograd.TILE * (1 if layer.transposed else 2)
        return (
            layer.bias is None
            and layer.weight.shape[1] >= FEWEST_CHANNELS
            and height % side == width % side == 0
            and count * height * width >= FEWEST_TILES * side**2
        )


class _SubPixel(torch.autograd.Function):
    """A transposed convolution as a plain one, whose channels are the pixels of a 2 x 2 block.

    Three colours alone fill few of a vector's lanes. The backward pass has no such trouble.
    """

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(images, weight)
        count, height, width, channels = images.shape
        by_block = weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4)
        kernel = by_block.permute(3, 5, 1, 0, 2, 4).reshape(-1, channels, 2, 2)
        blocks = functional.conv2d(images.permute(0, 3, 1, 2), kernel, bias.repeat(4), padding=1)
        pixels = blocks.permute(0, 2, 3, 1).reshape(-1, len(bias))
        # The blocks start one pixel above and to the left of the image.
        order = torch.arange(4 * (height + 1) * (width + 1)).view(height + 1, width + 1, 2, 2)
        order = order.transpose(1, 2).reshape(2 * height + 2, -1)[1:-1, 1:-1]
        index = (order[..., None] * len(bias) + torch.arange(len(bias))).flatten()
        outputs = pixels.view(count, -1).gather(1, index.expand(count, -1))
        return outputs.view(count, 2 * height, 2 * width, -1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images, weight = context.saved_tensors
        fine, coarse = gradient.permute(0, 3, 1, 2), images.permute(0, 3, 1, 2)
        to_images = functional.conv2d(fine, weight, stride=2, padding=1)
        to_weight = conv2d_weight(fine, weight.shape, coarse, stride=2, padding=1)
        return to_images.permute(0, 2, 3, 1), to_weight, gradient.sum(dim=0).sum(dim=(0, 1))
