"""Making a route from frames that follow each other. It sees no state and no reward."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csgraph
from torch import Tensor

from swm_ray.planning.route import Route, RouteSizes
from swm_ray.planning.settings import RouteConfig

Batches = Callable[[], Iterator[Tensor]]  # each call reads all F frames, as [frames, features]

_FRAMES_A_COMPONENT = 8  # with fewer, some mixture of components is slow by chance
_FAINTEST = 1e-7  # of the fastest direction's change, below which one is rounding
_LEAST_CHANGE = 0.05  # of its variance, which every direction counts as changing in a step


def principal_components(batches: Batches, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """A basis [features, count] by randomised power iteration, and the frames in it."""
    frames, total = 0, torch.zeros(())
    for batch in batches():
        frames, total = frames + len(batch), total + batch.sum(dim=0)
    mean = total / frames
    count = max(1, min(count, len(mean), frames // _FRAMES_A_COMPONENT))
    basis = torch.randn(len(mean), count, generator=torch.Generator().manual_seed(seed)).to(mean)
    for _ in range(2):
        stretched = torch.zeros_like(basis)
        for centred in (batch - mean for batch in batches()):
            stretched.addmm_(centred.T, centred @ basis)
        basis = torch.linalg.qr(stretched).Q
    return basis, torch.cat([(batch - mean) @ basis for batch in batches()])


def slow_directions(points: Tensor, samples: Tensor, width: int) -> Tensor:
    """Slow feature analysis of centred points [F, D]: a map [D, width].

    It keeps the directions that change most over an episode for their change in a step, and
    scales that step to 1. Frames that look alike but lie many steps apart then lie apart. What
    differs between episodes alone, as lighting may, comes last.
    """

    def moments(rows: Tensor) -> Tensor:
        return rows.T @ rows / len(rows)

    points = points.double()
    before, after, elsewhen = points[samples].unbind(dim=1)
    speeds, axes = torch.linalg.eigh(moments(after - before) + _LEAST_CHANGE * moments(points))
    kept = speeds >= _FAINTEST * speeds[-1]
    whitening = axes[:, kept] / speeds[kept].clamp_min(1e-30).sqrt()
    _, directions = torch.linalg.eigh(moments((elsewhen - before) @ whitening))
    return (whitening @ directions.flip(1)[:, :width]).float()


def farthest_points(places: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` distinct landmarks that cover the places, and each place's nearest one."""
    chosen, cells = [0], torch.zeros(len(places), dtype=torch.int64)
    gaps = (places - places[0]).norm(dim=1)
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        to_newest = (places - places[chosen[-1]]).norm(dim=1)
        cells[to_newest < gaps] = len(chosen) - 1
        gaps = gaps.minimum(to_newest)
    return torch.tensor(chosen), cells


def shortest_paths(places: Tensor, moves: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    """Lengths and predecessors [M, M], along the moves [E, 2] and between mutual neighbours.

    Where no path leads, the straight distance is added to the longest path.
    """
    straight = torch.cdist(places.double(), places.double())
    joined = torch.zeros_like(straight, dtype=torch.bool)
    joined.scatter_(1, straight.topk(min(neighbours + 1, len(places)), largest=False)[1], True)
    joined = joined & joined.T
    joined[moves[:, 0], moves[:, 1]] = True
    edges = csgraph.csgraph_from_dense((straight * joined).fill_diagonal_(0).numpy())
    found = csgraph.dijkstra(edges, return_predecessors=True)
    lengths, previous = map(torch.from_numpy, found)
    detours = straight + lengths[lengths.isfinite()].max()
    return lengths.where(lengths.isfinite(), detours).float(), previous


def fit_route(
    config: RouteConfig,
    batches: Batches,
    samples: Tensor,
    pictures: Callable[[NDArray[np.int64]], NDArray[np.uint8]],
    seed: int,
) -> Route:
    """`samples` [E, 3] number a frame, the one a model step on, and any one of their episode."""
    transitions = samples[:, :2]
    basis, points = (part.cpu() for part in principal_components(batches, config.components, seed))
    slow = slow_directions(points, samples, config.width)
    places = points @ slow
    chosen, cells = farthest_points(places, config.landmarks)
    lengths, previous = shortest_paths(places[chosen], cells[transitions], config.neighbours)
    shown = torch.from_numpy(pictures(chosen.numpy()))

    # Both are terminal costs, of what the components hold of the codes.
    apart = 2 * points.square().sum(dim=1).mean() / len(basis)
    steps = (points[transitions[:, 1]] - points[transitions[:, 0]]).square().sum(dim=1) / len(basis)
    stretch = steps[steps > 1e-9 * apart].median().nan_to_num()  # of those that change anything
    scale = 2 * apart / lengths.mean().clamp_min(1e-12)
    projection = basis @ slow * scale
    origin = next(batches())[:1].cpu() @ projection - scale * places[:1]

    neighbours, (count, height, across, _) = min(config.neighbours, len(chosen)), shown.shape
    route = Route(RouteSizes(len(basis), slow.shape[1], count, neighbours, (height, across)))
    tensors = {"projection": projection, "places": origin + scale * places[chosen]}
    tensors |= {"lengths": scale * lengths, "previous": previous, "stretch": stretch}
    route.load_state_dict(tensors | {"pictures": shown})
    return route
