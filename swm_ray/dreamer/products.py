"""Linear layers that skip work on a CPU. Each computes what `nn.Linear` does.

A GPU multiplies dense matrices faster than it gathers rows, so it takes none of these paths.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import is_exact_cpu
from swm_ray.sparse.gathers import sum_by_unit

# Below these sizes, Python's overhead is more than the saving.
FEWEST_CLASSES, FEWEST_ROWS, FEWEST_WEIGHTS = 16, 128, 2**12


class OneHot(NamedTuple):
    values: Tensor  # [..., latents x classes]
    places: Tensor  # of each row's ones: [rows, latents]


class Parts(NamedTuple):
    """Two inputs that count as lying side by side."""

    dense: Tensor
    one_hot: OneHot
    dense_first: bool


def one_hot(values: Tensor, classes: int) -> Tensor | OneHot:
    """Mark one-hot latents as such, where gathering beats multiplying."""
    width = values.shape[-1]
    if classes < FEWEST_CLASSES or values.numel() < FEWEST_ROWS * width or not is_exact_cpu(values):
        return values
    chosen = values.detach().reshape(-1, classes) @ torch.arange(classes, dtype=values.dtype)
    chosen.nan_to_num_(0, 0, 0)  # a diverged latent reaches the loss through the KL
    places = chosen.view(-1, width // classes).long() + torch.arange(0, width, classes)
    return OneHot(values, places)


def join(left: Tensor | OneHot, right: Tensor | OneHot) -> Tensor | Parts:
    if isinstance(left, OneHot):
        assert isinstance(right, Tensor)
        return Parts(right, left, dense_first=False)
    if isinstance(right, OneHot):
        return Parts(left, right, dense_first=True)
    return torch.cat([left, right], dim=-1)


class Linear(nn.Linear):
    """It also takes what `join` gives, and takes part in `looping`."""

    loop: "_Loop | None" = None

    def forward(self, inputs: Tensor | Parts) -> Tensor:
        if isinstance(inputs, Parts):
            return self._on_parts(*inputs)
        if self.loop and is_exact_cpu(inputs):
            return self.loop(inputs)
        return functional.linear(inputs, self.weight, self.bias)

    def _on_parts(self, dense: Tensor, one_hot: OneHot, dense_first: bool) -> Tensor:
        widths = [dense.shape[-1], one_hot.values.shape[-1]]
        if dense_first:
            weight, table = self.weight.split(widths, dim=1)
        else:
            table, weight = self.weight.split(widths[::-1], dim=1)
        outputs = _Gather.apply(*one_hot, table).addmm_(dense.reshape(-1, widths[0]), weight.T)
        outputs = outputs if self.bias is None else outputs.add_(self.bias)
        return outputs.view(*dense.shape[:-1], -1)


class _Gather(torch.autograd.Function):
    """values @ weight.T as a sum of columns. The straight-through gradient stays dense."""

    @staticmethod
    def forward(context: Any, values: Tensor, places: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(places, weight)
        context.shape = values.shape
        return functional.embedding_bag(places, weight.detach().T.contiguous(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, None, Tensor | None]:
        places, weight = context.saved_tensors
        to_values = to_weight = None
        if context.needs_input_grad[0]:
            to_values = (gradient @ weight).view(context.shape)
        if context.needs_input_grad[2]:
            to_weight = sum_by_unit(places, None, gradient, weight.shape[1]).T
        return to_values, None, to_weight


@contextmanager
def looping(layers: Iterable[nn.Module], steps: int, rows: int) -> Iterator[None]:
    """For layers that a loop calls once a step, on [rows, inputs].

    Their weight gradients become one product after the loop, in place of a thin one a step.
    """
    chosen = [
        layer
        for layer in layers
        if isinstance(layer, Linear)
        and layer.weight.numel() >= FEWEST_WEIGHTS
        and layer.weight.requires_grad
        and torch.is_grad_enabled()
        and is_exact_cpu(layer.weight)
    ]
    for layer in chosen:
        layer.loop = _Loop(layer, steps, rows)
    try:
        yield
    finally:
        for layer in chosen:
            layer.loop = None


class _Loop:
    """Each step multiplies by a constant weight, and adds zeros that collect its gradient."""

    def __init__(self, layer: nn.Linear, steps: int, rows: int) -> None:
        self._inputs: list[Tensor] = []
        self._weight = layer.weight.detach().T
        zeros = _Collect.apply(layer.weight, self._inputs, (steps, rows))
        self._offsets = (zeros if layer.bias is None else zeros + layer.bias).unbind()

    def __call__(self, inputs: Tensor) -> Tensor:
        self._inputs.append(inputs.detach())
        return torch.addmm(self._offsets[len(self._inputs) - 1], inputs, self._weight)


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: list[Tensor], shape: tuple) -> Tensor:
        context.inputs = inputs
        return weight.new_zeros(*shape, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.flatten(0, 1).T @ torch.cat(context.inputs), None, None
