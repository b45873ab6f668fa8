"""The frozen vision encoder: uint8 frames in, patch tokens out."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.config.swm import BackboneConfig
from swm_ray.errors import InputError

_TRANSFORMERS_TO_TIMM = (
    ("embeddings.cls_token", "cls_token"),
    ("embeddings.position_embeddings", "pos_embed"),
    ("embeddings.patch_embeddings.projection", "patch_embed.proj"),
    ("encoder.layer.", "blocks."),
    ("attention.output.dense", "attn.proj"),
    ("layer_scale1.lambda1", "ls1.gamma"),
    ("layer_scale2.lambda1", "ls2.gamma"),
    ("layernorm.", "norm."),
)
_UNUSED = ("mask_token", "embeddings.mask_token", "head.", "head_dist.")
_CPU_PATCHES = 2048  # in one pass. More outgrow the cache, and get fresh pages for every layer


class Backbone(nn.Module):
    """A timm ViT with its preprocessing. It has no usable weights until some are loaded."""

    def __init__(self, config: BackboneConfig) -> None:
        import timm  # takes seconds, which workers that only train need not spend

        super().__init__()
        self.config = config
        try:
            vit = timm.create_model(config.name, img_size=config.image_size, num_classes=0)
        except (RuntimeError, TypeError, AssertionError) as error:
            raise InputError(f"backbone.name: timm cannot build '{config.name}': {error}") from None
        if not all(hasattr(vit, name) for name in ("patch_embed", "num_prefix_tokens")):
            raise InputError(f"backbone.name: '{config.name}' is not a vision transformer")
        self.vit = vit
        self.grid: tuple[int, int] = tuple(self.vit.patch_embed.grid_size)  # type: ignore[union-attr,arg-type]
        self.patches = self.grid[0] * self.grid[1]
        self.width: int = self.vit.num_features  # type: ignore[assignment]
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.tensor(config.pixel_mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(config.pixel_std).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [B, height, width, 3] -> [B, P, D]."""
        return self.tokens(self.resize(frames))

    def resize(self, frames: Tensor) -> Tensor:
        """uint8 [B, height, width, 3] -> [B, 3, size, size] in [0, 1]."""
        size = self.config.image_size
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
        """Patch tokens after the final norm, without class or register tokens."""
        parts = ((part - self.mean) / self.std for part in self.passes(images))
        return torch.cat([self.vit.forward_features(x)[:, -self.patches :] for x in parts])  # type: ignore[operator]

    def passes(self, images: Tensor) -> tuple[Tensor, ...]:
        """A batch in the parts that go through the ViT at once."""
        return images.split(max(1, _CPU_PATCHES // self.patches) if images.is_cpu else len(images))

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Load a checkpoint in the layout of timm, of Meta or of transformers' Dinov2Model."""
        from timm.layers import resample_abs_pos_embed

        state = {key: value for key, value in weights.items() if not key.startswith(_UNUSED)}
        if "embeddings.cls_token" in state:
            state = _from_transformers(state)
        wanted = self.vit.state_dict()
        if "pos_embed" in state and "pos_embed" in wanted:
            # No antialiasing, because DINOv2's own code resamples without.
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"].float(),
                new_size=list(self.grid),
                num_prefix_tokens=wanted["pos_embed"].shape[1] - self.patches,
                antialias=False,
            )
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
        self.vit.load_state_dict(state)


def _from_transformers(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, value in weights.items():
        if ".attention.attention." in key:
            if ".query." not in key:
                continue
            parts = [weights[key.replace("query", part)] for part in ("query", "key", "value")]
            key, value = key.replace("attention.attention.query", "attn.qkv"), torch.cat(parts)
        for theirs, ours in _TRANSFORMERS_TO_TIMM:
            key = key.replace(theirs, ours)
        state[key] = value
    return state
