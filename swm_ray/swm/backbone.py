"""The frozen vision encoder: uint8 frames in, patch tokens out."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.cameras import Cameras, described, joined_shape, separate_views
from swm_ray.errors import InputError, describe
from swm_ray.swm.backbone_settings import BackboneConfig

_CPU_PATCHES = 2048  # in one pass. More outgrow the cache, and get fresh pages for every layer


class Backbone(nn.Module):
    """Any module, with the preprocessing before it, and its output as patches.

    Each camera is encoded alone. Their images, and their patches, then lie side by side.
    """

    def __init__(self, config: BackboneConfig, cameras: Cameras = ()) -> None:
        super().__init__()
        self.config, component = config, config.component
        self.cameras, self.views = cameras, len(cameras) or 1
        with torch.random.fork_rng(devices=[]):  # a module that is given no weights keeps these
            torch.default_generator.manual_seed(0)
            self.network: Any = component.bind()(*[config][: component.given])
        if not isinstance(self.network, nn.Module):
            raise InputError(f"backbone.name: '{config.name}' must give a torch.nn.Module")
        self.network.eval()
        (rows, columns), self.width = self._measure()
        self.grid = rows, self.views * columns
        self.patches = self.grid[0] * self.grid[1]
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.tensor(config.pixel_mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(config.pixel_std).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def stored_settings(self) -> dict[str, Any]:
        return self.config.model_dump() | {"cameras": self.cameras}

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, height, width, 3] -> [B, P, D]."""
        return self.tokens(self.resize(frames))

    def resize(self, frames: Tensor) -> Tensor:
        """uint8 [B, height, width, 3] -> [B, 3, size, views * size] in [0, 1]."""
        if not self.cameras:
            return self._resize(frames)
        if frames.shape[1:3] != joined_shape(self.cameras):
            raise InputError(
                f"This run has the cameras {described(self.cameras, ())}. Pass a mapping with a "
                f"frame for each, and not one of {list(frames.shape[1:])}"
            )
        return torch.cat([*map(self._resize, separate_views(frames, self.cameras))], dim=3)

    def _resize(self, frames: Tensor) -> Tensor:
        size, frames = self.config.image_size, frames[:, *self.config.part(*frames.shape[1:3])]
        # A CPU's cache holds one frame as floats. A batch of them takes four times as long.
        parts = frames.split(1) if frames.is_cpu else [frames]
        images = (part.permute(0, 3, 1, 2).float().div_(255) for part in parts)
        return torch.cat(
            [
                functional.interpolate(x, (size, size), mode="bilinear", antialias=True)
                for x in images
            ]
        )

    def tokens(self, images: Tensor) -> Tensor:
        """[B, 3, size, views * size] in [0, 1] -> [B, P, D]."""
        if self.cameras:
            images = images.unflatten(3, (self.views, -1)).movedim(3, 1).flatten(0, 1)
        parts = ((part - self.mean) / self.std for part in self.passes(images))
        return self.side_by_side(torch.cat([_as_patches(self.network(part)) for part in parts]))

    def side_by_side(self, tokens: Tensor) -> Tensor:
        """From camera after camera to the whole grid's rows: [B views, p, D] -> [B, P, D]."""
        rows = tokens.unflatten(0, (-1, self.views)).unflatten(2, (self.grid[0], -1))
        return rows.transpose(1, 2).flatten(1, 3)

    def passes(self, images: Tensor) -> tuple[Tensor, ...]:
        """A batch in the parts that go through the ViT at once."""
        return images.split(
            max(1, _CPU_PATCHES * self.views // self.patches) if images.is_cpu else len(images)
        )

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        state, wanted = getattr(self.network, "adapted", dict)(weights), self.network.state_dict()
        faults = [f"'{key}' is missing" for key in wanted if key not in state]
        faults += [f"'{key}' is unexpected" for key in state if key not in wanted]
        faults += [
            f"'{key}' is {list(state[key].shape)}, not {list(value.shape)}"
            for key, value in wanted.items()
            if key in state and state[key].shape != value.shape
        ]
        if faults:
            raise InputError(
                f"backbone.weights: '{self.config.weights}' does not fit '{self.config.name}': "
                f"{faults[0]} (one of {len(faults)} mismatches). Name weights of that model"
            )
        self.network.load_state_dict(state)

    @torch.no_grad()
    def _measure(self) -> tuple[tuple[int, int], int]:
        """The grid of patches and their width, from one blank image."""
        if self.config.component.is_shipped:  # a pass at the paper's size would take a second
            return self.network.grid, self.network.vit.num_features
        name, size = self.config.name, self.config.image_size
        try:
            output = self.network(torch.zeros(1, 3, size, size))
        except Exception as error:  # the user's code
            raise InputError(
                f"backbone.name: '{name}' fails on images [B, 3, {size}, {size}]: {describe(error)}"
            ) from None
        if not (isinstance(output, Tensor) and 2 <= output.ndim <= 4):
            raise InputError(
                f"backbone.name: '{name}' must return one tensor: [B, patches, width], "
                "[B, width, rows, columns] or [B, width]"
            )
        _, patches, width = _as_patches(output).shape
        rows = output.shape[2] if output.ndim == 4 else math.isqrt(patches)
        return (1, patches) if patches % rows else (rows, patches // rows), width


def _as_patches(output: Tensor) -> Tensor:
    if output.ndim == 4:
        return output.flatten(2).transpose(1, 2)
    return output[:, None] if output.ndim == 2 else output
