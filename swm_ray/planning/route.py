"""How far a frame is from a goal, by the ways that the training data shows."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.sparse.codes import SparseCodes, Visual
from swm_ray.sparse.products import product


@dataclass(frozen=True)
class RouteSizes:
    features: int  # of a frame: patches times channels
    width: int
    landmarks: int
    neighbours: int
    picture: tuple[int, int]


class Route(nn.Module):
    """A graph over landmark frames. Its size does not depend on the data set's.

    A frame's place is a linear projection of its codes. Lengths are distances between places,
    scaled so that the mean route is twice the mean terminal cost between two frames.
    """

    places: Tensor  # of the landmarks: [M, width]
    projection: Tensor
    lengths: Tensor  # [M, M]: of the shortest path from one landmark to another
    previous: Tensor  # [M, M]: that path's last landmark but one, or negative
    stretch: Tensor  # the terminal cost of a usual model step
    pictures: Tensor

    def __init__(self, sizes: RouteSizes) -> None:
        super().__init__()
        self.sizes, count = sizes, sizes.landmarks
        self.register_buffer("projection", torch.zeros(sizes.features, sizes.width))
        self.register_buffer("places", torch.zeros(count, sizes.width))
        self.register_buffer("lengths", torch.zeros(count, count))
        self.register_buffer("previous", torch.zeros(count, count, dtype=torch.int32))
        self.register_buffer("stretch", torch.zeros(()))
        self.register_buffer("pictures", torch.zeros(count, *sizes.picture, 3, dtype=torch.uint8))

    def place(self, visual: Visual) -> Tensor:
        """[N, P, C] -> [N, width]."""
        if isinstance(visual, SparseCodes):
            _, patches, latents = visual.shape
            firsts = latents * torch.arange(patches, device=visual.values.device)[:, None]
            indices, values = (visual.indices + firsts).flatten(1), visual.values.flatten(1)
            return product(SparseCodes(indices, values, patches * latents), self.projection).float()
        return product(visual.flatten(1), self.projection).float()

    def connected(self) -> float:
        """The share of ordered pairs of landmarks that a path joins."""
        return ((self.previous >= 0).sum().item() + len(self.previous)) / self.previous.numel()

    def stored_settings(self) -> dict[str, Any]:
        return asdict(self.sizes)

    def toward(self, goal: Visual) -> "Guide":
        """The goal [1, P, C] joins the graph as its last landmark."""
        place = self.place(goal)
        gaps, near = _nearest(place, self.places, self.sizes.neighbours)
        remaining, chosen = (self.lengths[:, near[0]] + gaps).min(dim=1)
        places = torch.cat([self.places, place])
        return Guide(self, places, nn.functional.pad(remaining, (0, 1)), near[0, chosen])


class Guide(NamedTuple):
    route: Route
    places: Tensor  # [M + 1, width]
    remaining: Tensor  # [M + 1]
    exits: Tensor  # [M]: the landmark from which each one's path steps to the goal

    def distance(self, visual: Visual) -> Tensor:
        """To one of the nearest landmarks, and on from there: [N, P, C] -> [N].

        A prediction that is like no frame of the data is far from all of them, and so costs more.
        """
        return self._ways(visual)[0].amin(dim=1)

    def passes(self, start: Visual) -> list[int]:
        """The landmarks on the shortest way from a frame [1, P, C] to the goal."""
        lengths, near = self._ways(start)
        first = int(near[0, lengths.argmin()])
        passed = [int(self.exits[first])] if first < len(self.exits) else []
        while passed and (before := int(self.route.previous[first, passed[-1]])) >= 0:
            passed.append(before)
        if passed and passed[-1] != first:  # no path joins them
            passed.append(first)
        return passed[::-1]

    def _ways(self, visual: Visual) -> tuple[Tensor, Tensor]:
        gaps, near = _nearest(self.route.place(visual), self.places, self.route.sizes.neighbours)
        return gaps + self.remaining[near], near


def _nearest(places: Tensor, landmarks: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Distances and indices [N, count]. The products that rank them are too coarse to return."""
    if torch.compiler.is_compiling():  # ONNX has no cdist
        return (places[:, None] - landmarks).norm(dim=-1).topk(count, largest=False)
    centre = landmarks.mean(dim=0)
    near = torch.cdist(places.detach() - centre, landmarks - centre).topk(count, largest=False)[1]
    return (places[:, None] - landmarks[near]).norm(dim=-1), near
