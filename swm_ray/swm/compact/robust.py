"""A stand-in for the compressor that gives a frame the same latent in any look."""

from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.compact.compressor import CompressorSizes, FrameEncoder
from swm_ray.swm.compact.losses import STEP, length
from swm_ray.swm.compact.settings import CompressConfig, RobustConfig
from swm_ray.training.objective import Loss, as_loss
from swm_ray.training.precision import autocast


class Restyled(NamedTuple):
    """Frames in some look, each with the compressor's latent of it in the data's own."""

    values: Tensor  # [B, P, K] or [B, P, D]
    indices: Tensor | None
    latents: Tensor


def look_shares(plain: Tensor, restyled: Tensor) -> Tensor:
    """How much of each unit's change is due to the look: twice [N, P, C] -> [C] in [0, 1].

    The rest is due to what happens in the frames. A unit that never changes counts as 1.
    """
    look, content = (restyled - plain).square().mean((0, 1)), plain.var(0, correction=0).mean(0)
    return (look / (look + content)).nan_to_num(1.0)


def kept_units(plain: Tensor, restyled: Tensor, left_out: float) -> Tensor:
    """Whether each unit stays, when the share `left_out` that follows the look most goes: [C]."""
    ranks = look_shares(plain, restyled).argsort(stable=True).argsort()
    return ranks < (1 - left_out) * len(ranks)


class RobustEncoder(FrameEncoder):
    """Against a busy backdrop, a patch needs its neighbours to tell an object from a blotch."""

    def __init__(self, config: RobustConfig, compress: CompressConfig, sizes: CompressorSizes):
        super().__init__(compress.model_copy(update={"patch_width": config.patch_width}), sizes)
        self.robust, each = config, config.patch_width
        self.more = nn.ModuleList(nn.Linear(each, each) for _ in range(config.blocks - 1))
        self.near = nn.Parameter(0.1 * torch.randn(config.blocks, each, 1, 3, 3))

    def stored_settings(self) -> dict[str, Any]:
        settings = {"config": self.robust.model_dump(), "compress": self.config.model_dump()}
        return settings | {"sizes": asdict(self.sizes)}

    def patches(self, components: Tensor) -> Tensor:
        hidden = self.read(components)
        hidden = self.by_camera(functional.silu(hidden + self.positions.to(hidden)))
        for layer, kernels in zip([self.refine, *self.more], self.near, strict=True):
            grid = hidden.unflatten(1, (self.sizes.rows, -1)).permute(0, 3, 1, 2)
            near = functional.conv2d(grid, kernels, padding=1, groups=len(kernels))
            hidden = hidden + functional.silu(layer(hidden + near.flatten(2).mT))
        return hidden


class AgreementObjective(nn.Module):
    def __init__(self, model: RobustEncoder, mixed: bool) -> None:
        super().__init__()
        self.model, self.mixed = model, mixed

    def forward(self, batch: Restyled) -> Loss:
        model, values, device = self.model, batch.values.float(), batch.values.device
        channels = model.sizes.channels
        visual = values if batch.indices is None else SparseCodes(batch.indices, values, channels)
        with torch.autocast(device.type, enabled=False):
            components = model.components(visual)
            with autocast(device, "mixed" if self.mixed else "float32", cpu_too=True):
                hidden = model.patches(components)
            errors = length((model.gather(hidden.float()) - batch.latents) / STEP)
        loss, _ = as_loss("robust", errors, len(errors) / model.robust.batch)
        return Loss(loss, {"loss": loss.detach()})
