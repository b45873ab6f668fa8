"""Importing pretrained weights. A checkpoint is data: nothing in it is run."""

import pickle
import zipfile
from pathlib import Path

import torch
from safetensors.torch import load_file

from swm_ray.buckets.path import AnyPath
from swm_ray.cameras import Cameras
from swm_ray.errors import InputError
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import find_weights
from swm_ray.swm.weights import StoredBackbone
from swm_ray.training.tensors import save_model


def convert_backbone(
    config: BackboneConfig,
    target: AnyPath,
    source_digest: str,
    cameras: Cameras = (),
    lent: AnyPath | None = None,
) -> None:
    """Store pretrained weights as this project's own bundle, resampled to the image size.

    `lent` is another run's bundle of the same weights at that size.
    """
    backbone = Backbone(config, cameras)
    if lent:
        backbone.network.load_state_dict(StoredBackbone(lent, config).load().network.state_dict())
    elif config.weights:
        backbone.load_pretrained(_read_checkpoint(find_weights(config)))
    save_model(target, backbone, source_sha256=source_digest)


def _read_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    if not zipfile.is_zipfile(path):
        return load_file(path)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError):
        stored = None
    for wrapper in ("state_dict", "model"):
        if isinstance(stored, dict) and isinstance(stored.get(wrapper), dict):
            stored = stored[wrapper]
    if not isinstance(stored, dict) or not all(map(torch.is_tensor, stored.values())):
        raise InputError(
            f"backbone.weights: {path} holds more than named tensors, and code in it is never "
            "run. Save the model's state_dict() alone"
        )
    return stored
