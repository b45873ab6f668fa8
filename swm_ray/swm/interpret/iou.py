"""Where a representation or a prediction comes from, against the true objects (4.3 and A.3)."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.evaluation.statistics import compared
from swm_ray.storage.finding import Finding, UnavailableError
from swm_ray.swm.interpret.clips import MASK_SIDE, ClipWindows
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.study import NO_BASELINE, Study

_SHOWN = 6
_PATCHES_AT_ONCE = 2048


def distinctness(visual: Tensor, mean: Tensor) -> Tensor:
    """The score that every map explains: half the squared distance from the mean frame.

    The sum or the length of tokens would not do, as the backbone's last norm fixes both.
    """
    return (visual - mean).square().sum() / 2


def grad_cam(activations: Tensor, gradients: Tensor) -> Tensor:
    """Channels weighed by their mean gradient over the patches: [N, P, C] -> [N, P]."""
    return (activations * gradients.mean(dim=1, keepdim=True)).sum(dim=-1).relu()


def token_cam(deviations: Tensor, gradients: Tensor) -> Tensor:
    """MT-CAM: each patch's own gradient times its distance from its mean: [N, P, C] -> [N, P]."""
    return (deviations * gradients).sum(dim=-1).relu()


def heat(maps: Tensor, side: int) -> Tensor:
    """Enlarged, and stretched to span 0 to 1. A flat map is 0: [N, h, w] -> [N, side, side]."""
    low, high = (end(maps, dim=(1, 2), keepdim=True) for end in (torch.amin, torch.amax))
    spanning = torch.where(high > low, (maps - low) / (high - low), 0)
    return functional.interpolate(spanning[:, None], (side, side), mode="bilinear")[:, 0]


def mask_iou(maps: Tensor, masks: Tensor, threshold: float) -> NDArray:
    """Eq. 9 for each frame, from maps [N, h, w] and bool masks [N, side, side]."""
    marked = heat(maps, masks.shape[-1]) >= threshold
    both, either = (pixels.sum(dim=(1, 2)) for pixels in (marked & masks, marked | masks))
    return (both / either.clamp_min(1)).numpy()


def peak_share(maps: Tensor, covers: Tensor) -> float:
    """Of the maps [N, h, w] that are not blank, those whose highest patch holds an object."""
    peaks, patches = maps.flatten(1).max(dim=1, keepdim=True)
    hits = (covers.flatten(1).gather(1, patches) > 0) & (peaks > 0)
    return int(hits.sum()) / max(1, int((peaks > 0).sum()))


def iou(study: Study) -> Finding:
    """Heat maps of the visual features and of the dynamics, scored against the moving objects."""
    clips, settings, grid = study.held_out, study.settings.iou, study.model.backbone.grid
    windows = study.windows(1, settings.frames)
    maps: dict[str, dict[str, Tensor]] = {}
    numbers: dict[str, Any] = {"threshold": settings.threshold, "frames": len(windows.rows)}
    for kind, method in _METHODS.items():
        spaces = study.predicting if kind == "dynamics" else study.spaces
        size = max(1, _PATCHES_AT_ONCE // (grid[0] * grid[1] * windows.context))
        try:
            with torch.enable_grad():
                maps[kind] = {
                    name: torch.cat([method(study, space, part) for part in windows.parts(size)])
                    .unflatten(1, grid)
                    .cpu()
                    for name, space in spaces.items()
                }
        except UnavailableError as error:
            numbers[kind] = {"skipped": str(error)}
    arrays = {"frames": clips.read("pictures", windows.rows[:_SHOWN])} | {
        f"{kind}/{name}": heat(own[:_SHOWN], MASK_SIDE).mul(255).to(torch.uint8).numpy()
        for kind, by_space in maps.items()
        for name, own in by_space.items()
    }
    if reason := clips.without_masks:  # the maps can still be looked at
        return Finding({"skipped": reason}, arrays)

    masks = torch.from_numpy(clips.masks(windows.rows).any(axis=1))
    covers = functional.adaptive_avg_pool2d(masks.float(), grid)
    for kind, by_space in maps.items():
        scores = {name: mask_iou(own, masks, settings.threshold) for name, own in by_space.items()}
        numbers[kind] = {"dense": NO_BASELINE} | compared(scores, clips.episodes[windows.rows])
        for name, own in by_space.items():
            numbers[kind][name] |= {
                "chance": float(mask_iou(own, masks.roll(1, dims=0), settings.threshold).mean()),
                "blank": (own.amax(dim=(1, 2)) == 0).double().mean().item(),
                "peak": peak_share(own, covers),
                "peak_chance": peak_share(own, covers.roll(1, dims=0)),
            }
    numbers["masks_at_patch_size"] = float(mask_iou(covers, masks, settings.threshold).mean())
    return Finding(
        numbers | {"objects": list(clips.moving)}, arrays | {"masks": masks[:_SHOWN].numpy()}
    )


def _backbone_cam(study: Study, space: Space, windows: ClipWindows) -> Tensor:
    """Grad-CAM on the tokens that enter the backbone's last block."""
    backbone, entering = study.model.backbone, []
    blocks = getattr(getattr(backbone.network, "vit", None), "blocks", None)
    if not isinstance(blocks, torch.nn.Sequential | torch.nn.ModuleList):
        raise UnavailableError("the backbone has no list of `blocks`")

    def tap(_: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        entering.append(arguments[0].detach().requires_grad_())
        return entering[-1], *arguments[1:]

    with blocks[-1].register_forward_pre_hook(tap):
        tokens = backbone.tokens(space.tensor(study.held_out, "inputs", windows.rows) / 255)
    gradients = torch.autograd.grad(distinctness(space.of(tokens), space.mean), entering)
    patches = slice(-backbone.patches // backbone.views, None)
    tapped = (torch.cat(parts).detach()[:, patches] for parts in (entering, gradients))
    return grad_cam(*map(backbone.side_by_side, tapped))


def _feature_cam(study: Study, space: Space, windows: ClipWindows) -> Tensor:
    """The gradient of the score in the features themselves is their deviation."""
    deviations = space.read(study.held_out, windows.rows) - space.mean
    return token_cam(deviations, deviations)


def _dynamics_cam(study: Study, space: Space, windows: ClipWindows) -> Tensor:
    """Of the predicted next frame, in the newest frame that the model is given."""
    seen = space.read(study.held_out, windows.seen).requires_grad_()
    predicted = space.imagine(study.held_out, windows, seen=seen)
    (gradients,) = torch.autograd.grad(distinctness(predicted, space.mean), seen)
    return token_cam(seen.detach()[:, -1] - space.mean, gradients[:, -1])


_METHODS: dict[str, Callable[[Study, Space, ClipWindows], Tensor]] = {
    "grad_cam": _backbone_cam,
    "mt_cam": _feature_cam,
    "dynamics": _dynamics_cam,
}
