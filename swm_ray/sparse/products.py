"""Matrix products with sparse codes. On a CPU they touch the active units alone, both ways."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes, Visual, as_dense, in_cpu_floats, select_top_k
from swm_ray.sparse.gathers import sum_by_unit

_CACHED_COLUMNS = 384  # of a table, whose rows are read in no order


def product(codes: Visual, table: Tensor) -> Tensor:
    """`codes @ table`: [..., L] and [L, D] -> [..., D]."""
    if not (isinstance(codes, SparseCodes) and in_cpu_floats(codes.values)):
        return as_dense(codes) @ table
    if table.shape[1] > _CACHED_COLUMNS:
        return torch.cat([product(codes, part) for part in table.split(_CACHED_COLUMNS, 1)], -1)
    indices, values = (part.reshape(-1, part.shape[-1]) for part in (codes.indices, codes.values))
    sums = _WeightedSum.apply(indices.long(), values, table)
    return sums.view(*codes.shape[:-1], table.shape[1])


def top_k_linear(inputs: Tensor, weight: Tensor, bias: Tensor, top_k: int) -> SparseCodes:
    """ReLU(TopK(weight @ input + bias)): [..., D] -> [..., K] of L."""
    if not (torch.is_grad_enabled() and in_cpu_floats(inputs)):
        return select_top_k(functional.linear(inputs, weight, bias), top_k)
    indices, values = _TopKLinear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias, top_k)
    shape = (*inputs.shape[:-1], top_k)
    return SparseCodes(indices.view(shape), values.view(shape), len(weight))


def _sum_by_row(indices: Tensor, values: Tensor, table: Tensor) -> Tensor:
    """Z @ table, for the sparse [B, L] matrix Z."""
    return functional.embedding_bag(
        indices, table.detach(), per_sample_weights=values.detach(), mode="sum"
    )


def _active_products(indices: Tensor, rows: Tensor, table: Tensor) -> Tensor:
    """rows @ table^T, where Z is active: [B, K]."""
    count, top_k = indices.shape
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that CSR is in beta
        pattern = torch.sparse_csr_tensor(
            top_k * torch.arange(count + 1),
            indices.flatten(),
            rows.new_zeros(count * top_k),
            (count, len(table)),
            check_invariants=False,
        )
    products = torch.sparse.sampled_addmm(pattern, rows.contiguous(), table.T, beta=0)
    return products.values().view(count, top_k)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, indices: Tensor, values: Tensor, table: Tensor) -> Tensor:
        table = table.contiguous()
        context.save_for_backward(indices, values, table)
        return _sum_by_row(indices, values, table)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        indices, values, table = context.saved_tensors
        _, to_values, to_table = context.needs_input_grad
        return (
            None,
            _active_products(indices, gradient, table) if to_values else None,
            sum_by_unit(indices, values, gradient, len(table)) if to_table else None,
        )


class _TopKLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, top_k: int
    ) -> tuple[Tensor, Tensor]:
        codes = select_top_k(functional.linear(inputs, weight, bias), top_k)
        context.mark_non_differentiable(codes.indices)
        context.save_for_backward(codes.indices, codes.values, inputs, weight)
        return codes.indices, codes.values

    @staticmethod
    @once_differentiable
    def backward(context: Any, _: Tensor, gradient: Tensor) -> tuple[Tensor | None, ...]:
        indices, values, inputs, weight = context.saved_tensors
        to_inputs, to_weight, to_bias, _ = context.needs_input_grad
        gradient, latents = gradient * (values > 0), len(weight)
        return (
            _sum_by_row(indices, gradient, weight) if to_inputs else None,
            sum_by_unit(indices, gradient, inputs, latents) if to_weight else None,
            indices.flatten().bincount(gradient.flatten(), latents) if to_bias else None,
            None,
        )
