"""Convolutions of kernel 4, stride 2 and padding 1, with 25 products where 64 are usual.

Seen as blocks of 2 x 2 pixels, such a convolution has kernel 2 and stride 1. Winograd's F(4, 2)
then gives a tile of 4 x 4 outputs from a patch of 5 x 5 blocks:

    tile = A.T ((G kernel) * (B patch))

A transposed convolution is the adjoint of this map, and so is made of the same three matrices.
Images are [N, height, width, channels]. The fine one has twice the coarse one's sides.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

TILE = 4
_TILES_AT_ONCE = 256  # enough for efficient products, and few enough for the cache

# Toom-Cook's evaluation and interpolation along one axis, at 0, 1, -1, 2 and infinity.
_A = ((1, 0, 0, 0), (1, 1, 1, 1), (1, -1, 1, -1), (1, 2, 4, 8), (0, 0, 0, 1))
_G = ((1 / 2, 0), (-1 / 2, -1 / 2), (-1 / 6, 1 / 6), (1 / 6, 1 / 3), (0, 1))
_B = ((2, -1, -2, 1, 0), (0, -2, -1, 1, 0), (0, 2, -3, 1, 0), (0, -1, 0, 1, 0), (0, 2, -1, -2, 1))
_POINTS = len(_B) ** 2


def convolve(images: Tensor, weight: Tensor, transposed: bool) -> Tensor:
    """`weight` is [coarse channels, fine channels, 4, 4], as in both of torch's layers."""
    by_block = weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).permute(2, 4, 3, 5, 1, 0)
    kernels = _both_axes(_G, weight.dtype) @ by_block.reshape(4, -1)
    kernels = kernels.view(_POINTS, -1, len(weight))
    return _Convolution.apply(images.contiguous(), kernels, transposed)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, kernels: Tensor, transposed: bool) -> Tensor:
        kept: list[Tensor] | None = [] if context.needs_input_grad[1] else None
        outputs = _apply(images, kernels, transposed, None if kept is None else kept.append)
        context.save_for_backward(kernels, *kept or ())
        context.transposed = transposed
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        kernels, *kept = context.saved_tensors
        to_kernels, inputs = torch.zeros_like(kernels), iter(kept)

        def accumulate(outputs: Tensor) -> None:
            fine, coarse = (
                (outputs, next(inputs)) if context.transposed else (next(inputs), outputs)
            )
            to_kernels.baddbmm_(fine.mT, coarse)

        adjoint = not context.transposed
        to_images = _apply(gradient.contiguous(), kernels, adjoint, accumulate if kept else None)
        return to_images, to_kernels, None


def _apply(
    images: Tensor, kernels: Tensor, transposed: bool, observe: Callable[[Tensor], None] | None
) -> Tensor:
    """A few images at a time. `observe` is shown them as transformed: [25, tiles, channels]."""
    count, height, width, channels = images.shape
    if transposed:
        kernels, shape = kernels.mT, (2 * height, 2 * width, kernels.shape[1] // 4)
    else:
        height, width = height // 2, width // 2
        shape = (height, width, kernels.shape[2])
    outputs = images.new_empty(count, *shape)
    at_once = max(1, _TILES_AT_ONCE * TILE**2 // (height * width))
    for source, target in zip(images.split(at_once), outputs.split(at_once), strict=True):
        fine, coarse = _transforms(len(source), height, width, images.dtype)
        before, after = (coarse, fine) if transposed else (fine, coarse)
        inputs = before.forward(source.detach().view(-1, channels)).view(
            -1, _POINTS, kernels.shape[1]
        )
        products = inputs.new_empty(len(inputs), _POINTS, kernels.shape[2])
        torch.bmm(inputs.transpose(0, 1), kernels, out=products.transpose(0, 1))
        target.copy_(after.adjoint(products.view(-1, shape[2])).view_as(target))
        if observe:
            observe(inputs.transpose(0, 1))
    return outputs


class _Sparse(NamedTuple):
    """A matrix as compressed rows. One pass through it pads, gathers and transforms."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor) -> "_Sparse":
        order, counts = rows.argsort(stable=True), rows.bincount()
        return cls(columns[order].int(), (counts.cumsum(dim=0) - counts).int(), values[order])

    def __call__(self, dense: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values
        )


class _Transform(NamedTuple):
    forward: _Sparse
    adjoint: _Sparse

    @classmethod
    def of(cls, matrix: Tensor, pixels: Tensor) -> "_Transform":
        """`matrix` on each tile's pixels [tiles, places, parts]. Pixel -1 is the zero padding."""
        point, place = matrix.nonzero().T
        tiles, _, parts = pixels.shape
        rows = torch.arange(tiles * _POINTS * parts).view(tiles, _POINTS, parts)[:, point]
        columns, values = pixels[:, place], matrix[point, place, None].expand_as(rows)
        rows, columns, values = (part[columns >= 0] for part in (rows, columns, values))
        return cls(_Sparse.of(rows, columns, values), _Sparse.of(columns, rows, values))


@lru_cache(maxsize=32)
def _transforms(
    count: int, height: int, width: int, dtype: torch.dtype
) -> tuple[_Transform, _Transform]:
    """B on the fine images' patches, and A on the tiles of the coarse ones, of this size."""
    coarse = torch.arange(count * height * width).view(count, height, width)
    tiles = coarse.unfold(1, TILE, TILE).unfold(2, TILE, TILE).reshape(-1, TILE**2, 1)
    fine = torch.arange(4 * coarse.numel()).view(count, 2 * height, 2 * width)
    blocks = functional.pad(fine, (1, 1, 1, 1), value=-1).unfold(1, 2, 2).unfold(2, 2, 2)
    patches = blocks.flatten(3).unfold(1, TILE + 1, TILE).unfold(2, TILE + 1, TILE)
    patches = patches.reshape(-1, 4, _POINTS).mT
    return _Transform.of(_both_axes(_B, dtype), patches), _Transform.of(
        _both_axes(_A, dtype), tiles
    )


def _both_axes(rows: tuple[tuple[float, ...], ...], dtype: torch.dtype) -> Tensor:
    matrix = torch.tensor(rows, dtype=dtype)
    return torch.kron(matrix, matrix)
