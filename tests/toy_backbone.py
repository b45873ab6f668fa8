"""Weights for timm's smallest ViT. They repeat a short pattern, so they compress to little."""

import timm
import torch
from safetensors.torch import save_file

SETTINGS = ("backbone.name=test_vit", "backbone.image_size=32", "sae.latents=48", "sae.top_k=6")
_PERIOD = 251


def write_tiny_backbone(path):
    """Returns the settings of a run that uses them."""
    state = timm.create_model("test_vit", img_size=32, num_classes=0).state_dict()
    pattern = torch.randn(_PERIOD, generator=torch.Generator().manual_seed(0)) / 20
    for name, tensor in state.items():
        if "norm" not in name:
            state[name] = pattern[torch.arange(tensor.numel()) % _PERIOD].view_as(tensor)
    save_file(state, path)
    return (*SETTINGS, f"backbone.weights={path}")
