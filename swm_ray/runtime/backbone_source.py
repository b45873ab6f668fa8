"""Finding a backbone's architecture and weights without importing torch, which takes seconds."""

import importlib.util
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from swm_ray.config.swm import BackboneConfig
from swm_ray.data.hub import names_repository, weights_file
from swm_ray.errors import InputError, suggest

_REGISTERED = re.compile(r"@register_model\ndef (\w+)\((.*?)\n    return ", re.DOTALL)


class Architecture(NamedTuple):
    """What timm's source states outright. Building the model checks the rest."""

    patch: int | None
    width: int | None


@cache
def _timm_transformers() -> dict[str, str]:
    spec = importlib.util.find_spec("timm")
    assert spec is not None
    assert spec.origin is not None
    sources = (path.read_text("utf-8") for path in Path(spec.origin).parent.glob("models/*.py"))
    return {
        name: body
        for source in sources
        if "num_prefix_tokens" in source or "VisionTransformer" in source
        for name, body in _REGISTERED.findall(source)
    }


def architecture(config: BackboneConfig) -> Architecture:
    known, name = _timm_transformers(), config.name.partition(".")[0]
    if name not in known:
        raise InputError(
            f"backbone.name: '{config.name}' is no ViT of timm. {suggest(name, known)}"
        )
    stated = (re.search(rf"\b{key}=(\d+)", known[name]) for key in ("patch_size", "embed_dim"))
    found = Architecture(*(int(match[1]) if match else None for match in stated))
    if found.patch and config.image_size % found.patch:
        nearest = max(1, round(config.image_size / found.patch)) * found.patch
        raise InputError(
            f"backbone.image_size ({config.image_size}) must be a multiple of the patch size "
            f"({found.patch}). Try {nearest}"
        )
    return found


def is_repository(config: BackboneConfig) -> bool:
    return names_repository(config.weights)


def find_weights(config: BackboneConfig) -> Path:
    """The file of weights, downloaded if need be. There is no falling back on random ones."""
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
    if width and wanted and width != wanted:
        raise InputError(
            f"backbone.weights: '{config.weights}' is {width} wide, and '{config.name}' {wanted}. "
            "Name weights of that model"
        )
