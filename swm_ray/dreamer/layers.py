"""Layers with DreamerV3's normalisation and initial weights."""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import Linear

Layer = TypeVar("Layer", Linear, nn.Conv2d, nn.ConvTranspose2d)

NORM_EPSILON = 1e-3
_LANES = 32  # of bf16 in a 512-bit vector
_TRUNCATED_SPREAD = 0.8796  # of a unit normal that is cut at two standard deviations


def suits_cpu_kernels(values: Tensor) -> bool:
    """A GPU, `torch.compile` and `torch.export` take the plain form of every layer."""
    return values.is_cpu and not torch.compiler.is_compiling()


def product_dtype(values: Tensor) -> torch.dtype:
    """What a layer would convert these to. Converting early spares passes over large inputs."""
    kind = "cuda" if values.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32


def _fan_spread(weight: Tensor) -> float:
    return math.sqrt(2 / ((weight.shape[0] + weight.shape[1]) * weight[0, 0].numel()))


def hidden(layer: Layer) -> Layer:
    spread = _fan_spread(layer.weight) / _TRUNCATED_SPREAD
    nn.init.trunc_normal_(layer.weight, std=spread, a=-2 * spread, b=2 * spread)
    return layer


def output(layer: Layer, scale: float = 1.0) -> Layer:
    limit = scale * math.sqrt(3) * _fan_spread(layer.weight)
    nn.init.uniform_(layer.weight, -limit, limit)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=NORM_EPSILON)


class PixelNorm(nn.LayerNorm):
    """On a CPU, torch's takes ten times as long in bf16 if a row is shorter than a vector."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=NORM_EPSILON)

    def forward(self, images: Tensor) -> Tensor:
        is_narrow = suits_cpu_kernels(images) and images.shape[-1] < _LANES
        in_bf16 = images.dtype == torch.bfloat16
        return super().forward(images.float() if is_narrow and in_bf16 else images)


def mlp(inputs: int, units: int, layers: int) -> nn.Sequential:
    stack = nn.Sequential()
    for width in [inputs, *[units] * (layers - 1)]:
        stack.extend([hidden(Linear(width, units, bias=False)), norm(units), nn.SiLU()])
    return stack


def head(inputs: int, units: int, layers: int, outputs: int, scale: float = 1.0) -> nn.Sequential:
    return mlp(inputs, units, layers).append(output(Linear(units, outputs), scale))


@torch.no_grad()
def follow(slow: nn.Module, fast: nn.Module, rate: float) -> None:
    """One step of an exponential moving average of weights."""
    torch._foreach_lerp_([*slow.parameters()], [*fast.parameters()], rate)
