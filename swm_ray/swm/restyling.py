"""Random new looks for frames of any scene. Nothing moves, so a frame keeps its meaning.

Images are [B, 3, height, width] in [0, 1]. Generators live on the CPU.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.swm.views import jitter_colour

_TILE = 24  # cells of noise along a side
_SAME_COLOUR = 0.02
_FAINT = 0.25  # a contrast below which a thing, such as a shadow, stays see-through


class _Draws:
    """Uniform numbers for each image."""

    def __init__(self, images: Tensor, generator: torch.Generator) -> None:
        self.images, self.generator = images, generator

    def __call__(self, low: float = 0, high: float = 1, channels: int = 1, side: int = 1) -> Tensor:
        shares = torch.rand(len(self.images), channels, side, side, generator=self.generator)
        return (low + (high - low) * shares).to(self.images)

    def chance(self, probability: float) -> Tensor:
        return (self() < probability).to(self.images)


def find_scenery(images: Tensor) -> Tensor:
    """What the camera usually shows, without the objects that mostly rest: [3, height, width].

    Those give themselves away by baring the backdrop when they move.
    """
    usual = images.median(dim=0)[0]
    backdrop = _backdrop(usual)
    bared = ((images - backdrop).abs().amax(dim=1) < _SAME_COLOUR).any(dim=0)
    return torch.where(bared, backdrop, usual)


def _backdrop(scenery: Tensor) -> Tensor:
    return scenery.flatten(1).median(dim=1)[0][:, None, None]


def restyle(images: Tensor, scenery: Tensor, generator: torch.Generator) -> Tensor:
    """Most images get some of: other hues, another backdrop, uneven light, and colour jitter.

    `scenery` [3, height, width] is what the camera usually shows. What differs from it is kept.
    """
    draw = _Draws(images, generator)
    sharpness = 1 / draw(0.65, 1)
    fixtures = _stands_out(scenery, _backdrop(scenery), sharpness) * draw.chance(0.7)
    cover = _stands_out(images, scenery, sharpness).maximum(fixtures)
    turn = draw(-math.pi, math.pi) * draw.chance(0.6)
    images, scenery = turn_hue(images, turn), turn_hue(scenery.expand_as(images), turn)
    painted = _texture(draw)
    painted = torch.lerp(painted, painted * scenery, draw.chance(0.2))
    images = images + draw.chance(0.85) * (1 - cover) * (painted - scenery)
    light = functional.interpolate(draw(0.3, 1.2, side=2), images.shape[2:], mode="bilinear")
    images = torch.lerp(images, images * light, draw.chance(0.5)).clamp(0, 1)
    return torch.lerp(images, jitter_colour(images, 0.25, generator), draw())


def _stands_out(images: Tensor, behind: Tensor, sharpness: Tensor) -> Tensor:
    """From 0 to 1 for each pixel. A blurred edge counts by its share of the contrast beside it."""
    contrast = (images - behind).abs().amax(dim=-3, keepdim=True)
    beside = functional.max_pool2d(contrast, 3, stride=1, padding=1).clamp_min(_FAINT)
    return (sharpness * contrast / beside).clamp_max(1)


def turn_hue(images: Tensor, angles: Tensor) -> Tensor:
    """Rotate every colour about the axis of greys, by Rodrigues' formula."""
    grey = images.mean(dim=1, keepdim=True)
    across = (images.roll(1, dims=1) - images.roll(-1, dims=1)) / math.sqrt(3)
    return grey + (images - grey) * angles.cos() + across * angles.sin()


def _texture(draw: _Draws) -> Tensor:
    """Coloured noise of any scale, stretch and direction, with soft or hard edges."""
    angle = draw(0, math.pi) * draw.chance(0.75)
    cells = draw(math.log(1.5), math.log(_TILE * 0.6)).exp() / _TILE
    cos, sin, thin = angle.cos(), angle.sin(), draw(-1, 4).clamp(0, 1)
    rows = [cos, -sin, 0 * cos, thin * sin, thin * cos, 0 * cos]
    affine = (cells * torch.cat(rows, dim=1)).view(-1, 2, 3)
    grid = functional.affine_grid(affine, [*draw.images.shape], align_corners=False)
    cell_pixels = draw.images.shape[2] / (cells * _TILE)
    grid = _towards_centres(grid + draw(-0.1, 0.1), cell_pixels ** draw(-1, 1.5).clamp(0, 1))
    noise = draw(-1, 1, 3, _TILE)
    noise = torch.lerp(noise, noise[:, :1], draw(-1, 1.5).clamp(0, 1))
    field = functional.grid_sample(noise, grid, align_corners=False)
    field = (field * draw(-1, 2).clamp_min(0).exp()).clamp(-1, 1)
    colour = 1 - 0.7 * draw() * torch.lerp(draw(channels=3), draw(), draw(-1, 1).clamp_min(0))
    return (colour - draw(0.05, 0.4) * (field + 1)).clamp(0, 1)


def _towards_centres(grid: Tensor, steepness: Tensor) -> Tensor:
    """Sampled there, the noise's cells blend over 1 / `steepness` of their width, as tiles do."""
    places = ((grid + 1) * _TILE - 1) / 2
    between = ((places % 1 - 0.5) * steepness + 0.5).clamp(0, 1)
    return (2 * (places.floor() + between) + 1) / _TILE - 1
