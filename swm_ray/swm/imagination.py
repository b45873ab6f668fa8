"""imagination.png: held-out frames as the backbone sees them, and as the model imagines them."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.data.shards import Store
from swm_ray.report.frames import labelled_rows
from swm_ray.sparse.codes import as_dense
from swm_ray.swm.dynamics.base import History
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.model import WorldModel

_IMAGINED = 5  # model steps
_FITTED_PATCHES = 2**14
_SEARCHED_FRAMES = 2**16
_LARGEST_CELL = 28
_RIDGE = 1e-3


def linear_painter(
    tokens: Tensor, images: Tensor, grid: tuple[int, int]
) -> Callable[[Tensor], Tensor]:
    """Regress each patch's pixels on its token, from [N, P, D] and [N, 3, height, width]."""
    pairs = zip(images.shape[2:], grid, strict=True)
    cell = tuple(min(max(1, side // n), _LARGEST_CELL) for side, n in pairs)
    size = grid[0] * cell[0], grid[1] * cell[1]
    small = functional.interpolate(images, size, mode="area")
    pixels = functional.unfold(small, cell, stride=cell).mT
    centre, usual = tokens.mean(dim=0), pixels.mean(dim=0)
    given, wanted = ((one - one.mean(dim=0)).flatten(0, 1).double() for one in (tokens, pixels))
    gram = given.T @ given
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    weights = torch.linalg.solve(gram, given.T @ wanted).float()
    return lambda new: functional.fold(
        ((new - centre) @ weights + usual).mT, size, cell, stride=cell
    )


@torch.no_grad()
def imagination(
    model: WorldModel, recorded: Recorded, features: Store, latents: Store | None, more: int = 0
) -> bytes:
    """Of the window, among a few, whose tokens change most. `more` other episodes follow it.

    A compact latent is shown as the training frame whose own is nearest. Its way back to codes
    would blur what the latent itself holds sharply.
    """
    episodes, dynamics, rng = recorded.episodes, model.dynamics, np.random.default_rng(0)

    def tokens(rows: NDArray) -> Tensor:
        return torch.from_numpy(features.gather("tokens", rows)).float()

    def images(rows: NDArray) -> Tensor:
        return torch.cat(
            [model.backbone.resize(torch.from_numpy(episodes.frames([n]))) for n in rows]
        )

    count = min(max(_FITTED_PATCHES // model.backbone.patches, 64), 512)
    fitted = np.unique(recorded.pairs(rng, count)[:, 0])
    paint = linear_painter(tokens(fitted), images(fitted), model.backbone.grid)

    seen = dynamics.config.history
    frames = min(seen + _IMAGINED, (episodes.lengths[recorded.held].max() - 1) // recorded.gap + 1)
    index = recorded.index(frames, held=True)
    numbers, firsts = index.locate(rng.integers(index.total, size=16))
    ends = tokens(recorded.rows(firsts, frames)[:, [seen - 1, -1]])
    order = ends.diff(dim=1).square().flatten(1).sum(dim=1).argsort(descending=True).numpy()
    apart = order[np.sort(np.unique(numbers[order], return_index=True)[1])]
    known = np.unique(recorded.pairs(rng, _SEARCHED_FRAMES))
    theirs = torch.from_numpy(latents.gather("latents", known)) if latents else None

    def painted(codes: Tensor) -> Tensor:
        return paint(model.sae.decode(codes) if model.sae else codes)

    def followed(chosen: list[int]) -> list[tuple[str, Tensor]]:
        rows = recorded.rows(firsts[chosen], frames)[0]
        codes = as_dense(model.sae.encode(tokens(rows))) if model.sae else tokens(rows)
        shown = [("input", images(rows)), ("codes" if model.sae else "tokens", painted(codes))]
        proprio = torch.from_numpy(episodes.gather("proprio", rows[None, :seen]))
        actions = recorded.actions(numbers[chosen], firsts[chosen], frames - 1)
        window = dynamics.window(codes[None, :seen], proprio, actions)
        if theirs is not None:
            true = dynamics.latent(codes)
            later = dynamics.follow(History(true[None, :seen], *window[1:]))[0]
            for name, path in (("latent", true), ("imagined", torch.cat([true[:seen], later]))):
                shown.append((name, images(known[torch.cdist(path, theirs).argmin(dim=1).numpy()])))
        elif dynamics.gives_codes():
            later = dynamics.predict(window, model.planner.feedback, None)[0]
            shown.append(("imagined", painted(torch.cat([codes[:seen], later]))))
        return shown

    shown = followed([apart[0]])
    for other in apart[1 : 1 + more]:
        shown += [row for row in followed([other]) if row[0] in ("input", "imagined")]
    labels, strips = zip(*shown, strict=True)
    sheet = torch.stack([functional.interpolate(one, strips[0].shape[2:]) for one in strips])
    pictures = sheet.clamp(0, 1).mul(255).round().byte().permute(0, 1, 3, 4, 2).numpy()
    return labelled_rows(pictures, labels, seen)
