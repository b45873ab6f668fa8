"""What keeps small things in the state, under `model.small_objects`.

Squared error hardly rewards a rough idea of where a few pixels are, so a decoder alone never
begins to draw them. Thumbnails do reward it, and the weight on motion then makes them sharp.
Thumbnails do not help while a still scene fills the encoder, so that is subtracted first.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import Linear, functional

from swm_ray.dreamer.inputs import DreamerStep
from swm_ray.dreamer.layers import output
from swm_ray.training.objective import Workers

if TYPE_CHECKING:
    from swm_ray.dreamer.model import Dreamer

BACKGROUND_UPDATES = 100  # after these it is fixed, so the networks' inputs never drift
_EVERY = 8  # steps between the frames that it is given
_CHANGE = 8 / 255  # less than this is not motion
_FEW = 0.002  # of a frame's values. It bounds the weight where next to nothing moves
_SIDES = (16, 8, 4)
_RATE = 0.01  # of the thumbnails' moments
_FAINTEST = 3e-4  # spread of a cell, as a share of white
_LARGEST = 10.0  # standard deviations


class StillScene(nn.Module):
    """The mean of the first updates' frames."""

    def __init__(self, image: tuple[int, int, int]) -> None:
        super().__init__()
        self.mean: Tensor
        self.updates: Tensor
        self.register_buffer("mean", torch.full(image, 127.5))
        self.register_buffer("updates", torch.zeros(()))

    def levels(self) -> Tensor:
        """Whole ones, which bf16 holds exactly, so that acting sees what training saw."""
        return self.mean.round()

    def include(self, frame: Tensor) -> None:
        self.updates.add_(1)
        self.mean.lerp_(frame, (self.updates <= BACKGROUND_UPDATES) / self.updates)


def mean_frame(images: Tensor, workers: Workers, size: int) -> Tensor:
    """Over all `size` sequences, of which `images` [B, T, ...] are this worker's."""
    return workers.total(images[:, ::_EVERY].float().mean(dim=1).sum(dim=0)) / size


def motion_loss(errors: Tensor, frames: Tensor) -> Tensor:
    """The errors [B, T, values] where a frame differs from the last or the next one: [B, T].

    Each is divided by the share of the frame that moves. So a lone ball weighs hundreds of times
    what it did, and a moving background only once more.
    """
    changed = (frames[:, 1:] - frames[:, :-1]).abs_().gt_(_CHANGE)
    padded = functional.pad(changed, (0, 0, 1, 1))
    moving = torch.maximum(padded[:, 1:], padded[:, :-1])
    return (errors * moving).sum(dim=-1).float() / (moving.mean(dim=-1).float() + _FEW)


def thumbnails(images: Tensor) -> Tensor:
    """Grey, blurred copies of [B, T, height, width, channels] at each side: [B, T, cells]."""
    small, cells = images.flatten(0, 1).permute(0, 3, 1, 2).float(), []
    for side in _SIDES:
        small = functional.interpolate(small, (side, side), mode="bilinear", antialias=True)
        cells.append(small.mean(dim=1).flatten(1) / 255)
    return torch.cat(cells, dim=1).unflatten(0, images.shape[:2])


class ThumbnailLoss(nn.Module):
    """A linear map must read the thumbnails from the state, each cell in units of its own spread.

    A cell that only a ball ever crosses thus counts as much as one that a paddle fills.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        cells = sum(side**2 for side in _SIDES)
        self.head = output(Linear(features, cells), scale=0.05)
        self.mean: Tensor
        self.variance: Tensor
        self.updates: Tensor
        self.register_buffer("mean", torch.zeros(cells))
        self.register_buffer("variance", torch.ones(cells))
        self.register_buffer("updates", torch.zeros(()))

    def forward(self, model: "Dreamer", step: DreamerStep) -> Tensor:
        assert step.batch.image is not None
        cells = thumbnails(step.batch.image)
        if torch.is_grad_enabled():  # held-out frames leave no trace
            self._include(cells, step.workers, step.size)
        targets = (cells - self.mean) / self.variance.sqrt().clamp_min(_FAINTEST)
        errors = self.head(step.features).float() - targets.clamp(-_LARGEST, _LARGEST)
        return errors.square().sum(dim=-1)

    def _include(self, cells: Tensor, workers: Workers, size: int) -> None:
        def average(values: Tensor) -> Tensor:
            return workers.total(values.mean(dim=1).sum(dim=0)) / size

        rate = (1 / self.updates.add_(1)).clamp_min(_RATE)
        self.mean.lerp_(average(cells), rate)
        self.variance.lerp_(average((cells - self.mean).square()), rate)
