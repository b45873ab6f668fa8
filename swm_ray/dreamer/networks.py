"""The encoder and the decoder of images and vectors."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import Linear

from swm_ray.dreamer.convolutions import Pixelwise
from swm_ray.dreamer.distributions import symlog
from swm_ray.dreamer.inputs import AgentSizes, Observations
from swm_ray.dreamer.layers import PixelNorm, head, hidden, mlp, output, product_dtype
from swm_ray.dreamer.settings import ModelConfig
from swm_ray.dreamer.small_objects import StillScene, motion_loss

_SMALLEST_SIDE = 4


def pyramid(image: tuple[int, int, int], depth: int) -> list[tuple[int, int, int]]:
    """The image's shape and each convolution's output. Sides halve while they stay at least 4."""
    shapes = [image]
    while min(shapes[-1][:2]) >= 2 * _SMALLEST_SIDE or len(shapes) == 1:
        height, width, _ = shapes[-1]
        shapes.append((height // 2, width // 2, depth * 2 ** (len(shapes) - 1)))
    return shapes


def _centred(image: Tensor, background: StillScene | None) -> Tensor:
    """Less the background or mid-grey, in shares of white. The subtraction is exact in bf16 too."""
    pixels = image.to(product_dtype(image), copy=True)
    return pixels.sub_(background.levels().to(pixels.dtype) if background else 127.5).div_(255)


class ObservationEncoder(nn.Module):
    """Observations [...] -> embeddings [..., E]."""

    def __init__(self, config: ModelConfig, sizes: AgentSizes) -> None:
        super().__init__()
        self.width = 0
        self.background = StillScene(sizes.image) if sizes.image and config.small_objects else None
        if sizes.image:
            shapes = pyramid(sizes.image, config.cnn_depth)
            self.image = nn.Sequential()
            for (*_, inputs), (*_, outputs) in pairwise(shapes):
                convolution = hidden(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False))
                self.image.extend([Pixelwise(convolution), PixelNorm(outputs), nn.SiLU()])
            self.width += torch.Size(shapes[-1]).numel()
        if sizes.vector:
            self.vector = mlp(sizes.vector, config.vector_units, config.vector_layers)
            self.width += config.vector_units

    def forward(self, observations: Observations) -> Tensor:
        image, vector = observations
        parts = []
        if image is not None:
            pixels = _centred(image.reshape(-1, *image.shape[-3:]), self.background)
            parts.append(self.image(pixels).reshape(*image.shape[:-3], -1))
        if vector is not None:
            parts.append(self.vector(symlog(vector)))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]


class ConvDecoder(nn.Module):
    """Features [..., F] -> images [..., height, width, channels], meant to lie in [0, 1]."""

    def __init__(self, config: ModelConfig, features: int, image: tuple[int, int, int]) -> None:
        super().__init__()
        shapes = pyramid(image, config.cnn_depth)[::-1]
        self.background = StillScene(image) if config.small_objects else None
        self.stack = nn.Sequential(
            output(Linear(features, torch.Size(shapes[0]).numel())), nn.Unflatten(1, shapes[0])
        )
        for (*_, inputs), shape in pairwise(shapes):
            odd, last = (shape[0] % 2, shape[1] % 2), shape is shapes[-1]
            layer = nn.ConvTranspose2d(inputs, shape[2], 4, 2, 1, output_padding=odd, bias=last)
            if last:  # the background alone is a good first guess
                self.stack.append(Pixelwise(output(layer, 0.03 if self.background else 1.0)))
            else:
                self.stack.extend([Pixelwise(hidden(layer)), PixelNorm(shape[2]), nn.SiLU()])

    def forward(self, features: Tensor) -> Tensor:
        centre = self.background.levels() / 255 if self.background else 0.5
        return self.centred(features).float() + centre

    def centred(self, features: Tensor) -> Tensor:
        images = self.stack(features.reshape(-1, features.shape[-1]))
        return images.reshape(*features.shape[:-1], *images.shape[1:])


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig, sizes: AgentSizes, features: int) -> None:
        super().__init__()
        self.motion_weight = config.motion_weight if config.small_objects else 0.0
        if sizes.image:
            self.image = ConvDecoder(config, features, sizes.image)
        if sizes.vector:
            self.vector = head(features, config.vector_units, config.vector_layers, sizes.vector)

    def losses(self, features: Tensor, observations: Observations) -> dict[str, Tensor]:
        """Squared errors, summed over pixels and channels: [...] each."""
        image, vector = observations
        losses = {}
        if image is not None:
            frames = _centred(image, self.image.background).flatten(-3)
            errors = (self.image.centred(features).flatten(-3) - frames).square()
            losses["image"] = errors.sum(dim=-1).float()
            if self.motion_weight:
                losses["motion"] = self.motion_weight * motion_loss(errors, frames)
        if vector is not None:
            losses["vector"] = (self.vector(features) - symlog(vector)).square().sum(dim=-1)
        return losses
