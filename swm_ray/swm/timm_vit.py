"""A vision transformer of timm, and the layouts in which its weights are published."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from swm_ray.errors import InputError, suggest
from swm_ray.swm.backbone_settings import BackboneConfig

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


class TimmVit(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self._layer = config.layer
        refusal = f"backbone.name: '{config.name}' is no ViT of timm."
        if not timm.is_model(name := config.name.partition(".")[0]):
            raise InputError(f"{refusal} {suggest(name, timm.list_models('*vit*'))}")
        try:
            build: Any = partial(timm.create_model, config.name, img_size=config.image_size)
            if config.layer:
                with torch.device("meta"):
                    config.check_layer(len(build().blocks))
            vit = build(num_classes=0, **({"depth": config.layer} if config.layer else {}))
            self.vit, self.grid = vit, tuple(vit.patch_embed.grid_size)
            self.patch: int = vit.patch_embed.patch_size[0]
        except (RuntimeError, TypeError, AssertionError, AttributeError) as error:
            raise InputError(f"{refusal} Name any other module as module:Class ({error})") from None

    def forward(self, images: Tensor) -> Tensor:
        """Patch tokens after the final norm, without class or register tokens."""
        return self.vit.forward_features(images)[:, -self.grid[0] * self.grid[1] :]

    def adapted(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint of timm, of Meta or of transformers' Dinov2Model, as this module's."""
        state = {key: value for key, value in weights.items() if not key.startswith(_UNUSED)}
        if "embeddings.cls_token" in state:
            state = _from_transformers(state)
        for key in [*state] if self._layer else ():
            if (block := re.match(r"blocks\.(\d+)\.", key)) and int(block[1]) >= len(
                self.vit.blocks
            ):
                del state[key]
        if "pos_embed" in state and (own := getattr(self.vit, "pos_embed", None)) is not None:
            # No antialiasing, because DINOv2's own code resamples without.
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"].float(),
                new_size=list(self.grid),
                num_prefix_tokens=own.shape[1] - self.grid[0] * self.grid[1],
                antialias=False,
            )
        return {f"vit.{key}": value for key, value in state.items()}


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
