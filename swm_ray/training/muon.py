"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near to 1."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalise(matrix: Tensor, steps: int, coefficients: tuple[float, float, float]) -> Tensor:
    """Newton-Schulz steps X <- (a + b G + c G G) X, where G = X X^T.

    They run on the small G alone, and are applied to X once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps, coefficients).T
    a, b, c = coefficients
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    gram, factor, total = matrix @ matrix.T, None, None
    for _ in range(steps):
        gram = gram if factor is None else factor @ gram @ factor
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        total = factor if total is None else factor @ total
    return matrix if total is None else total @ matrix


class _Float32Muon(torch.optim.Muon):
    """torch's own works in bf16, which most CPUs only emulate."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for weight in (one for one in group["params"] if one.grad is not None):
                if not (state := self.state[weight]):
                    state["momentum_buffer"] = torch.zeros_like(weight)
                average = state["momentum_buffer"].lerp_(weight.grad, 1 - momentum)
                ahead = weight.grad.lerp(average, momentum)
                update = orthogonalise(ahead, group["ns_steps"], group["ns_coefficients"])
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(update, alpha=0.2 * rate * math.sqrt(max(weight.shape)))


def muon(matrices: Sequence[Tensor], weight_decay: float) -> torch.optim.Optimizer:
    """With updates as large as AdamW's, so that one learning rate serves both."""
    kind = _Float32Muon if matrices[0].is_cpu else torch.optim.Muon
    return kind(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")


def muon_and_adam(
    model: nn.Module, weight_decay: float, use_muon: bool = True
) -> list[torch.optim.Optimizer]:
    """Muon for the weight matrices, and AdamW for the rest."""

    def is_matrix(weight: Tensor) -> bool:
        return use_muon and weight.ndim == 2 and min(weight.shape) > 1

    matrices = [*filter(is_matrix, model.parameters())]
    others = [weight for weight in model.parameters() if not is_matrix(weight)]
    adam = [torch.optim.AdamW(others, weight_decay=weight_decay, fused=True)] if others else []
    return [*adam, muon(matrices, weight_decay)] if matrices else [*adam]
