"""The directions that an atlas compares: units, channels, and three kinds made from channels."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from swm_ray.swm.interpret.spaces import Space

_QUANTILE_PATCHES = 16_384


class DirectionSet(NamedTuple):
    space: Space
    read: Callable[[Tensor], Tensor]  # from the space's features to the activations
    threshold: Tensor  # above which one fires


def all_directions(spaces: Mapping[str, Space]) -> dict[str, DirectionSet]:
    """A dense direction is never silent, so it fires when a standard deviation above its mean.

    A direction that fires seldom has less variance to explain. So `thinned` keeps of each
    channel only its highest values, as seldom as a sparse unit fires.
    """
    dense, zero = spaces["dense"], torch.zeros((), device=spaces["dense"].device)
    centre, covariance = dense.mean.mean(dim=0), _covariance(dense)

    def along(axes: Tensor) -> DirectionSet:
        spreads = (axes * (covariance @ axes)).sum(dim=0).clamp_min(0).sqrt()
        return DirectionSet(dense, lambda tokens: (tokens - centre) @ axes, spreads)

    draws = torch.randn(covariance.shape, generator=torch.Generator().manual_seed(0))
    found = {
        "dense": DirectionSet(dense, torch.positive, centre + covariance.diagonal().sqrt()),
        "pca": along(torch.linalg.eigh(covariance)[1].flip(1)),
        "random": along(torch.linalg.qr(draws)[0].to(dense.device)),
    }
    if (sparse := spaces.get("sparse")) and sparse.sae:
        rows = dense.training.shuffled(max(1, _QUANTILE_PATCHES // dense.patches))
        ordered = dense.read(dense.training, rows).flatten(0, 1).sort(dim=0)[0]
        floor = ordered[int((len(ordered) - 1) * (1 - sparse.sae.top_k / sparse.sae.latents))]
        found["sparse"] = DirectionSet(sparse, torch.positive, zero)
        found["thinned"] = DirectionSet(dense, lambda tokens: (tokens - floor).relu(), zero)
    return found


def _covariance(space: Space) -> Tensor:
    """Of all training patches, wherever they lie: [D, D]."""
    clips, centre = space.training, space.mean.mean(dim=0)
    scatter = torch.zeros(space.channels, space.channels, device=space.device)
    for _, tokens in space.batches(clips, clips.rows):
        centred = (tokens - centre).flatten(0, 1)
        scatter.addmm_(centred.T, centred)
    return scatter / (len(clips.rows) * space.patches)
