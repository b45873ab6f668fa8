"""What each unit responds to, beside dense channels and principal directions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.analysis.inside.clips import Clips, Rows
from swm_ray.analysis.inside.finding import Finding
from swm_ray.analysis.inside.sampling import square
from swm_ray.analysis.inside.spaces import Space
from swm_ray.analysis.inside.study import Study
from swm_ray.analysis.inside.tuning import MOST_STATE_ENTRIES, cover_bins, state_bins, tuning

Batches = Callable[[], Iterator[Tensor]]  # of activations [N, P, C], anew at each call

_FRAMES = 2048
_STRONGEST = 6
_THUMBNAIL = 64
_LIVE_FROM = 10  # patches in which a unit fires
_BEST_SHARE = 0.05


def atlas(study: Study) -> Finding:
    """For each direction: where and how often it fires, its strongest patches, what it follows."""
    clips, dense = study.held_out, study.spaces["dense"]
    rows = clips.shuffled(_FRAMES)
    names, bins = _variables(study, rows)
    spread = (dense.variance + dense.mean.var(dim=0, correction=0)).mean(dim=0).sqrt()
    centre, (variances, axes) = dense.mean.mean(dim=0), _principal_axes(dense)

    def batches(space: Space, change: Callable[[Tensor], Tensor] = lambda x: x) -> Batches:
        return lambda: (change(visual) for _, visual in space.batches(clips, rows))

    # A dense direction is never silent, so it fires when a standard deviation above its mean.
    directions = {
        name: (batches(space), centre + spread if name == "dense" else centre.new_zeros(()))
        for name, space in study.spaces.items()
    }
    directions["pca"] = batches(dense, lambda x: (x - centre) @ axes), variances.sqrt()

    numbers: dict[str, Any] = {"frames": len(rows), "variables": names}
    arrays = {"frames": np.stack([square(one, _THUMBNAIL) for one in clips.read("pictures", rows)])}
    for name, (read, threshold) in directions.items():
        table = _firing(read, threshold)
        live = table["rate"] * len(rows) * dense.patches >= _LIVE_FROM - 0.5
        numbers[name] = {
            "directions": len(live),
            "live": int(live.sum()),
            "rate": float(table["rate"].mean()),
        }
        if not (names and live.any()):
            cause = (
                "nothing fires often enough" if names else "the episodes have no states or masks"
            )
            numbers[name]["selectivity"] = {"skipped": cause}
        else:
            table |= _following(read, bins)
            shuffled = _following(read, bins[np.random.default_rng(1).permutation(len(bins))])
            for score in ("explained", "selectivity"):
                numbers[name][score] = _summary(table[score][live]) | {
                    "shuffled": _summary(shuffled[score][live])
                }
        arrays |= {f"{name}/{column}": values for column, values in table.items()}
    return Finding(numbers, arrays)


def _variables(study: Study, rows: Rows) -> tuple[list[str], Tensor]:
    """Their names, and their bins [N, P, V]."""
    clips, grid = study.held_out, study.model.backbone.grid
    names = clips.facts["state_names"][:MOST_STATE_ENTRIES] + [
        f"{name} in the patch" for name in clips.moving
    ]
    parts = [np.zeros((len(rows), math.prod(grid), 0), np.int64)]
    if clips.states.size:
        parts.append(state_bins(clips.states[rows]).repeat(math.prod(grid), axis=1))
    if clips.moving:
        parts.append(
            cover_bins(
                np.concatenate(
                    [
                        _covers(clips, own, grid)
                        for own in np.array_split(rows, 1 + len(rows) // 256)
                    ]
                )
            )
        )
    return names, torch.from_numpy(np.concatenate(parts, axis=2)).to(study.device)


def _covers(clips: Clips, rows: Rows, grid: tuple[int, int]) -> NDArray:
    masks = torch.from_numpy(clips.masks(rows)).float()
    return functional.adaptive_avg_pool2d(masks, grid).flatten(2).mT.numpy()


def _principal_axes(space: Space) -> tuple[Tensor, Tensor]:
    """Variances [D] and axes [D, D] of the training patches, largest first."""
    clips, centre = space.training, space.mean.mean(dim=0)
    centred = (
        (visual - centre).flatten(0, 1).double() for _, visual in space.batches(clips, clips.rows)
    )
    scatter = torch.stack([part.T @ part for part in centred]).sum(dim=0)
    variances, axes = torch.linalg.eigh(scatter / (len(clips.rows) * space.patches))
    return variances.flip(0).clamp_min(0).float(), axes.flip(1).float()


def _firing(read: Batches, threshold: Tensor) -> dict[str, NDArray]:
    counts, peaks, patches = threshold.new_zeros(()), [], []
    for visual in read():
        counts = counts + (visual > threshold).sum(dim=0)
        peak, patch = visual.max(dim=1)
        peaks.append(peak)
        patches.append(patch)
    every = torch.cat(peaks)
    values, frames = every.topk(min(_STRONGEST, len(every)), dim=0)
    where = counts.T / len(every)
    table = {
        "rate": where.mean(dim=1),
        "where": where.half(),
        "peak": values[0],
        "frames": frames.masked_fill(values <= threshold, -1).T.int(),
        "patches": torch.cat(patches).gather(0, frames).T.int(),
    }
    return {column: values.cpu().numpy() for column, values in table.items()}


def _following(read: Batches, bins: Tensor) -> dict[str, NDArray]:
    def pairs() -> Iterator[tuple[Tensor, Tensor]]:
        done = 0
        for visual in read():
            yield visual, bins[done : (done := done + len(visual))]

    found = tuning(pairs())
    explained, follows = found.explained.max(dim=0)
    table = {"explained": explained, "follows": follows.int(), "selectivity": found.selectivity}
    return {column: values.cpu().numpy() for column, values in table.items()}


def _summary(scores: NDArray) -> dict[str, float]:
    """The best are a share and not a count, since there are more units than channels."""
    best = np.sort(scores)[-math.ceil(_BEST_SHARE * len(scores)) :]
    return {"mean": float(scores.mean()), "best": float(best.mean())}
