"""What shapes the compact latent. It sees frames and actions, and no state or reward."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes
from swm_ray.swm.compact.compressor import Compressor
from swm_ray.training.objective import Loss, Workers

STEP = 1 / 3  # the distance between two latents that the losses count as 1

_DRAWN_SHARE = 12  # one pair in so many trains the way back to codes
_NEGATIVE_BONUS = 1.4  # each negative counts e^1.4 = 4 times, as in a larger batch
_CENTRING = 1e-3


class FramePairs(NamedTuple):
    """Two frames a model step apart. With `indices`, `values` are the active units of codes."""

    values: Tensor  # [B, 2, P, K] or [B, 2, P, D]
    indices: Tensor | None
    before: Tensor  # [B, frameskip * A]: the standardised actions that led to the first frame
    between: Tensor


def length(differences: Tensor, floor: float = 1e-3) -> Tensor:
    """The Euclidean norm, rounded at zero: [..., width] -> [...].

    Unlike its square it keeps pulling when an error is small, which is what makes places precise.
    """
    return (differences.square().sum(dim=-1) + floor).sqrt()


def neighbour_loss(anchors: Tensor, candidates: Tensor, first: int) -> Tensor:
    """InfoNCE by distance: anchor i should be nearest to candidate `first + i`. [B, width] -> [B].

    It ignores actions, so it needs all that changes slowly, such as an object that is pushed.
    """
    squares = anchors.square().sum(1)[:, None] + candidates.square().sum(1)
    distances = (squares.addmm(anchors, candidates.T, alpha=-2).clamp_min(0) + 0.01).sqrt()
    own = first + torch.arange(len(anchors), device=anchors.device)
    logits = -distances - _NEGATIVE_BONUS * functional.one_hot(own, len(candidates))
    return functional.cross_entropy(logits, own, reduction="none")


class CompressorObjective(nn.Module):
    def __init__(self, model: Compressor, workers: Workers) -> None:
        super().__init__()
        self.model, self.workers = model, workers

    def forward(self, batch: FramePairs) -> Loss:
        with torch.autocast(batch.values.device.type, enabled=False):
            terms = self._terms(batch)
        config = self.model.config
        parts = {name: term.sum() / config.batch for name, term in terms.items()}
        loss = parts["neighbour"] + parts["drawing"] + _CENTRING * parts.pop("size")
        loss = loss + config.forward_weight * parts["forward"]
        loss = loss + config.inverse_weight * parts["inverse"]
        return Loss(loss, {name: one.detach() for name, one in (parts | {"loss": loss}).items()})

    def _terms(self, batch: FramePairs) -> dict[str, Tensor]:
        model, values, size = (
            self.model,
            batch.values.flatten(0, 1).float(),
            self.model.config.batch,
        )
        visual = (
            values
            if batch.indices is None
            else SparseCodes(batch.indices.flatten(0, 1), values, model.sizes.channels)
        )
        components = model.components(visual)
        latents = model.pool(components).unflatten(0, (-1, 2))
        (now, then), first = latents.unbind(dim=1), self.workers.rows(size).start
        all_now, all_then = (self.workers.gather(latents, size) / STEP).unbind(dim=1)
        onward = neighbour_loss(now / STEP, all_then, first)
        backward = neighbour_loss(then / STEP, all_now, first)
        change = model.predict_change(torch.cat([now / 2, batch.between, batch.before], dim=1)) / 2
        actions = model.infer_actions(torch.cat([now / 3, 2 * (then - now), batch.before], dim=1))
        drawn = slice(-first % _DRAWN_SHARE, None, _DRAWN_SHARE)
        # Detached, because a latent that must redraw the frame keeps what no action changes.
        errors = model.unpool(now[drawn].detach()) - components[::2][drawn]
        return {
            "neighbour": (onward + backward) / 2,
            "forward": length((now + change - then) / STEP),
            "inverse": functional.smooth_l1_loss(
                actions, batch.between, reduction="none", beta=0.2
            ).mean(dim=1),
            "drawing": _DRAWN_SHARE * errors.square().mean(dim=(1, 2)),
            "size": all_now.mean(dim=0).mul(STEP).square().sum().expand(len(now)),
        }
