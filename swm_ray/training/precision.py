"""By default products are in bf16 on a GPU that has it, and on such a CPU for models that ask."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from swm_ray.config.section import Precision
from swm_ray.errors import InputError


def choose_device(wanted: str, key: str) -> torch.device:
    """A GPU if there is one, unless `wanted` is 'cpu'. `key` names the setting in a refusal."""
    if wanted == "mps":
        if not torch.backends.mps.is_available():
            raise InputError(f"{key} is mps, but torch offers none here. Use 'auto' or 'cpu'")
        return torch.device("mps")
    on_gpu = wanted != "cpu" and torch.cuda.is_available()
    if wanted == "cuda" and not on_gpu:
        raise InputError(f"{key} is cuda, but torch finds no GPU. Use 'auto' or 'cpu'")
    return torch.device("cuda" if on_gpu else "cpu")


def autocast(
    device: torch.device, precision: Precision = "mixed", cpu_too: bool = False
) -> AbstractContextManager[Any]:
    wanted = precision == "mixed" and (cpu_too or device.type != "cpu")
    if wanted and _has_bf16(device):
        return torch.autocast(device.type, dtype=torch.bfloat16)
    return nullcontext()


def _has_bf16(device: torch.device) -> bool:
    """As instructions. Emulated, it is slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def weights_device(model: torch.nn.Module) -> str:
    """The name of the device that a model is on, whichever was asked for."""
    return device_name(next(model.parameters()).device)


def seed_torch(seed: int, device: torch.device) -> None:
    """The CPU and this device alone, where `torch.manual_seed` would seed every device."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    if device.type == "mps":
        torch.mps.manual_seed(seed)
