"""The image decoder (Table 8). It draws tokens for people, and no plan depends on it."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.swm.interpret.settings import DecoderConfig
from swm_ray.training.objective import Loss
from swm_ray.training.standardiser import Standardiser

_GROWTH = 16  # of a side, over both stages


class _Residual(nn.Sequential):
    def __init__(self, channels: int, inner: int) -> None:
        super().__init__(
            nn.ReLU(),
            nn.Conv2d(channels, inner, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(inner, channels, 1),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _stage(inputs: int, outputs: int, config: DecoderConfig) -> nn.Sequential:
    """Makes each side four times as long."""
    channels = config.channels
    return nn.Sequential(
        nn.Conv2d(inputs, channels, 3, padding=1),
        *(_Residual(channels, config.block_channels) for _ in range(config.blocks)),
        nn.ReLU(),
        nn.ConvTranspose2d(channels, channels // 2, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(channels // 2, outputs, 4, stride=2, padding=1),
    )


class ImageDecoder(nn.Module):
    """DINO-WM's upsampler, whose quantiser is off there too and is left out here.

    It draws the difference from the mean frame, so a small object is not the last thing that
    it learns. Where a patch covers more than 16 pixels, it is first spread over several cells.
    """

    def __init__(self, config: DecoderConfig, grid: int, width: int, views: int = 1) -> None:
        super().__init__()
        self.config, self.grid, self.width, self.views = config, grid, width, views
        self.cells = config.image_size // _GROWTH
        self.token_scale = Standardiser((views * grid * grid, width), ())
        self.pixel_scale = Standardiser((config.image_size, config.image_size, 3), ())
        self.spread: nn.Module = nn.Identity()
        if (factor := math.ceil(self.cells / grid)) > 1:
            self.spread = nn.ConvTranspose2d(width, config.channels, factor, stride=factor)
            width = config.channels
        self.stages = nn.Sequential(
            _stage(width, config.channels, config), _stage(config.channels, 3, config)
        )

    def calibrate(self, tokens: Tensor, frames: Tensor) -> None:
        """From training tokens [B, P, D] and their uint8 frames."""
        for scale, values in ((self.token_scale, tokens), (self.pixel_scale, frames / 255)):
            scale.set(values.mean(dim=0), values.var(dim=0, correction=0).mean().sqrt())

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, P, D] -> [B, size, size, 3], where 0 is black and 1 is white."""
        grid = self.token_scale(tokens).unflatten(1, (self.grid, -1)).permute(0, 3, 1, 2)
        cells = self.spread(grid)
        if cells.shape[-2:] != (self.cells, self.cells):
            cells = functional.adaptive_avg_pool2d(cells, self.cells)
        return self.pixel_scale.restore(self.stages(cells).permute(0, 2, 3, 1))

    def stored_settings(self) -> dict[str, Any]:
        sizes = {"grid": self.grid, "width": self.width, "views": self.views}
        return {"config": self.config.model_dump(), **sizes}

    def draw(self, tokens: Tensor) -> Tensor:
        """As uint8 frames."""
        return self(tokens).clamp(0, 1).mul(255).round().to(torch.uint8)


class DecoderObjective(nn.Module):
    """The squared error of pixels, in units of what the mean frame scores in training."""

    def __init__(self, decoder: ImageDecoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, batch: tuple[Tensor, Tensor]) -> Loss:
        loss = self.errors(*batch).sum() / self.decoder.config.batch
        return Loss(loss, {"loss": loss.detach()})

    def errors(self, tokens: Tensor, frames: Tensor) -> Tensor:
        """Of each frame: [B]."""
        misses = (self.decoder(tokens.float()) - frames / 255) / self.decoder.pixel_scale.spread
        return misses.square().mean(dim=(1, 2, 3))
