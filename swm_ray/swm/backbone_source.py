"""Finding a backbone's sizes and weights. For DINOv2 that needs no torch, which takes seconds."""

import hashlib
import json
import re
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from safetensors import SafetensorError, safe_open

from swm_ray.errors import InputError
from swm_ray.storage.files import file_digest
from swm_ray.storage.hub import names_repository, weights_file
from swm_ray.swm.backbone_settings import BackboneConfig

if TYPE_CHECKING:
    from swm_ray.swm.backbone import Backbone

_DINOV2 = re.compile(r"vit_(small|base|large|giant)_patch14(?:_reg4)?_dinov2(?:\..*)?")
_WIDTHS = {"small": 384, "base": 768, "large": 1024, "giant": 1536}
_BLOCKS = {"small": 12, "base": 12, "large": 24, "giant": 40}


class Architecture(NamedTuple):
    patches: int
    width: int


def architecture(config: BackboneConfig) -> Architecture:
    size = config.image_size
    if known := _DINOV2.fullmatch(config.name):
        config.check_layer(_BLOCKS[known[1]])
        patch, found = 14, Architecture((size // 14) ** 2, _WIDTHS[known[1]])
    else:
        built = _built(config.model_dump_json())
        patch = built.network.patch if config.component.is_shipped else 1
        found = Architecture(built.patches, built.width)
    if size % patch:
        raise InputError(
            f"backbone.image_size ({size}) must be a multiple of the patch size ({patch}). "
            f"Try {max(1, round(size / patch)) * patch}"
        )
    return found


def source_digest(config: BackboneConfig) -> str:
    """Of the file of weights, or else of those that the module is built with."""
    if config.weights:
        return file_digest(find_weights(config))
    from safetensors.torch import save

    from swm_ray.training.tensors import on_cpu

    return hashlib.sha256(save(on_cpu(_built(config.model_dump_json()).state_dict()))).hexdigest()


@lru_cache(maxsize=1)
def _built(config: str) -> "Backbone":
    from swm_ray.swm.backbone import Backbone

    return Backbone(BackboneConfig(**json.loads(config)))


def local_file(config: BackboneConfig) -> Path | None:
    named = config.weights
    return Path(named).expanduser() if named and not names_repository(named) else None


def find_weights(config: BackboneConfig) -> Path:
    """The file of weights, downloaded if need be. There is no falling back on random ones."""
    assert config.weights
    path = weights_file("backbone.weights", config.weights)
    if not zipfile.is_zipfile(path):
        _check_safetensors(path, config)
    return path


def _check_safetensors(path: Path, config: BackboneConfig) -> None:
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.endswith("cls_token")]  # noqa: SIM118
            width = file.get_slice(names[0]).get_shape()[-1] if names else None
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"backbone.weights: {path} is neither a whole safetensors file nor a PyTorch "
            f"checkpoint ({error}). Download it again"
        ) from None
    wanted = architecture(config).width
    if width and config.component.is_shipped and width != wanted:
        raise InputError(
            f"backbone.weights: '{config.weights}' is {width} wide, and '{config.name}' {wanted}. "
            "Name weights of that model"
        )
