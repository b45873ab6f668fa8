"""What each unit responds to, beside dense channels and principal directions."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.storage.finding import Finding
from swm_ray.swm.interpret.clips import Clips, Rows
from swm_ray.swm.interpret.directions import DirectionSet, all_directions
from swm_ray.swm.interpret.reading import contributions, units_for_half
from swm_ray.swm.interpret.sampling import square
from swm_ray.swm.interpret.study import Study
from swm_ray.swm.interpret.tuning import BINS, MOST_STATE_ENTRIES, cover_bins, state_bins, tuning

Batches = Callable[[], Iterator[Tensor]]  # of activations [N, P, C], anew at each call

_FRAMES = 2048
_READ_FRAMES = 256
_FOLLOWS_FROM = 0.25  # of a number's variance. Some entry explains about 0.05 of mere noise
_STRONGEST = 6
_THUMBNAIL = 64
_LIVE_FROM = 10  # patches in which a unit fires
_BEST_SHARE = 0.05


def atlas(study: Study) -> Finding:
    """For each direction: where and how often it fires, its strongest patches, what it follows."""
    clips = study.held_out
    rows = clips.shuffled(_FRAMES)
    (names, bins), places = _variables(study, rows), _places(study, rows)
    mixed = np.random.default_rng(1).permutation(len(rows))
    numbers: dict[str, Any] = {"frames": len(rows), "variables": names}
    arrays = {"frames": np.stack([square(one, _THUMBNAIL) for one in clips.read("pictures", rows)])}
    for name, directions in all_directions(study.spaces).items():
        read = partial(_activations, directions, clips, rows)
        table = _firing(read, directions.threshold)
        live = table["rate"] * len(rows) * directions.space.patches >= _LIVE_FROM - 0.5
        own = {
            "directions": len(live),
            "live": int(live.sum()),
            "rate": float(table["rate"].mean()),
        }
        numbers[name] = own
        if not (names and live.any()):
            cause = "nothing fires often" if names else "the episodes have no states or masks"
            numbers[name]["selectivity"] = {"skipped": cause}
        else:
            table |= _following(read, bins, places)
            shuffled = _following(read, bins[mixed], None if places is None else places[mixed])
            for score in (score for score in shuffled if score != "follows"):
                control = {"shuffled": _summary(shuffled[score][live])}
                numbers[name][score] = _summary(table[score][live]) | control
        arrays |= {f"{name}/{column}": values for column, values in table.items()}
    if study.model.compressor:
        space = "sparse" if study.model.sae else "dense"
        numbers["latent"], arrays[f"{space}/read"] = _latent(study, space, rows[:_READ_FRAMES])
    return Finding(numbers, arrays)


def _latent(study: Study, name: str, rows: Rows) -> tuple[dict[str, Any], NDArray]:
    """What each number of the compact latent follows, and the units' shares in it [C, width]."""
    clips, space, compressor = study.held_out, study.spaces[name], study.model.compressor
    assert compressor
    batches = (visual for _, visual in space.batches(clips, rows))
    latents, shares = contributions(compressor, batches, space.mean)
    numbers: dict[str, Any] = {"units_for_half": float(units_for_half(shares).median())}
    numbers |= {"units": len(shares), "follows": [None] * latents.shape[1]}
    if clips.states.size:
        bins = torch.from_numpy(state_bins(clips.states[rows])).to(study.device)
        explained, entries = tuning([(latents[:, None], bins)]).explained.max(dim=0)
        numbers["follows"] = [
            clips.facts["state_names"][entry] if share >= _FOLLOWS_FROM else None
            for share, entry in zip(explained.tolist(), entries.tolist(), strict=True)
        ]
    return numbers, shares.cpu().numpy()


def _activations(directions: DirectionSet, clips: Clips, rows: Rows) -> Iterator[Tensor]:
    return (directions.read(visual) for _, visual in directions.space.batches(clips, rows))


def _places(study: Study, rows: Rows) -> Tensor | None:
    """The cell of the position in a grid, as a unit may follow neither coordinate alone."""
    entries, states = list(study.settings.probes.position), study.held_out.states
    if max(entries) >= states.shape[1]:
        return None
    cells = state_bins(states[rows][:, entries]) @ [[BINS], [1]]
    return torch.from_numpy(cells).to(study.device)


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
        batches = np.array_split(rows, 1 + len(rows) // 256)
        parts.append(cover_bins(np.concatenate([_covers(clips, own, grid) for own in batches])))
    return names, torch.from_numpy(np.concatenate(parts, axis=2)).to(study.device)


def _covers(clips: Clips, rows: Rows, grid: tuple[int, int]) -> NDArray:
    masks = torch.from_numpy(clips.masks(rows)).float()
    return functional.adaptive_avg_pool2d(masks, grid).flatten(2).mT.numpy()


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


def _following(read: Batches, bins: Tensor, places: Tensor | None) -> dict[str, NDArray]:
    def pairs(labels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        done = 0
        for visual in read():
            yield visual, labels[done : (done := done + len(visual))]

    found = tuning(pairs(bins))
    explained, follows = found.explained.max(dim=0)
    table = {"explained": explained, "follows": follows.int(), "selectivity": found.selectivity}
    if places is not None:
        table["place"] = tuning(pairs(places), BINS**2).explained[0]
    return {column: values.cpu().numpy() for column, values in table.items()}


def _summary(scores: NDArray) -> dict[str, float]:
    """The best are a share and not a count, since there are more units than channels."""
    best = np.sort(scores)[-math.ceil(_BEST_SHARE * len(scores)) :]
    return {"mean": float(scores.mean()), "best": float(best.mean())}
