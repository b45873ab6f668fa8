"""The augmentation behind Eq. 4. It changes colour alone, so two views' patches align."""

import torch
from torch import Tensor


def jitter_colour(images: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """Scale each image's brightness, contrast, saturation and three channels by 1 ± strength.

    [B, 3, height, width] in [0, 1] -> the same. The generator lives on the CPU.
    """
    draws = torch.rand(len(images), 6, 1, 1, generator=generator).to(images.device)
    factors = 1 + strength * (2 * draws - 1)
    brightness, contrast, saturation, tint = factors.split([1, 1, 1, 3], dim=1)
    images = torch.lerp(images.mean(dim=1, keepdim=True), images, saturation)
    images = torch.lerp(images.mean(dim=(1, 2, 3), keepdim=True), images, contrast)
    return (images * brightness * tint).clamp(0, 1)
