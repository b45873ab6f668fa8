"""On a corridor folded into a U, whose two ends look alike and lie furthest apart."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from swm_ray.planning.costs import RouteCost, TerminalCost
from swm_ray.planning.route_fit import farthest_points, fit_route, shortest_paths, slow_directions
from swm_ray.planning.settings import RouteConfig
from swm_ray.sparse.codes import select_top_k

CONFIG = RouteConfig(components=24, width=6, landmarks=48, neighbours=4)
CELLS = torch.cartesian_prod(torch.linspace(-0.2, 1.2, 12), torch.linspace(-0.2, 0.4, 6))


def codes(along):
    """Of places from 0 to 1 along the corridor. Its arms are 1 long, and 0.2 apart."""
    way = 2.2 * torch.as_tensor(along)
    position = torch.stack([way.clamp(max=1) - (way - 1.2).clamp(min=0), (way - 1).clamp(0, 0.2)])
    bumps = (-torch.cdist(position.T, CELLS).square() / 0.06).exp()
    return bumps.view(-1, 2, 36)


def frame(*along):
    return codes(along)


def terminal_cost(way, goal):
    return TerminalCost(None)(way[:, None], goal[0])


def route_cost(way, goal, route):
    model = SimpleNamespace(route=route, dynamics=SimpleNamespace(codes=lambda latents: latents))
    return RouteCost(model)(way[:, None], goal[0])


def fitted(transitions, still=False, pauses=0):
    generator = torch.Generator().manual_seed(0)
    before = torch.rand(transitions, generator=generator)
    after = (before + 0.04 * torch.randn(transitions, generator=generator)).clamp(0, 1)
    after[:pauses] = before[:pauses]
    along = torch.cat([before, after, before.roll(1)]) * (not still)

    def pictures(chosen):
        return np.uint8(255 * along.numpy()[chosen]).reshape(-1, 1, 1, 1).repeat(3, axis=3)

    pairs = torch.arange(3 * transitions).view(3, -1).T
    return fit_route(CONFIG, lambda: iter(codes(along).flatten(1).split(100)), pairs, pictures, 0)


@pytest.fixture(scope="module")
def route():
    return fitted(400)


def test_the_cost_falls_all_the_way_round_where_the_terminal_cost_rises(route):
    way, goal = frame(*np.linspace(0, 1, 12, dtype=np.float32)), frame(1.0)
    assert terminal_cost(way, goal).diff()[0] > 0
    costs = route_cost(way, goal, route)
    assert (costs.diff() < 0).all()
    assert costs[-1].item() == pytest.approx(0, abs=1e-6)


def test_the_code_distance_counts_nearby_and_is_flat_further_off(route):
    way, goal = frame(0.2, 0.6, 0.995), frame(1.0)
    directions = route.toward(goal)
    added = route_cost(way, goal, route) - directions.distance(way)
    assert_close(added[:2], route.stretch.expand(2))
    assert_close(added[2], terminal_cost(way, goal)[2])
    assert 0 < added[2] < route.stretch


def test_the_route_passes_its_frames_in_order(route):
    passed = route.toward(codes([0.95])).passes(codes([0.05]))
    along = route.pictures[passed, 0, 0, 0] / 255
    assert along[0] < 0.15 < 0.85 < along[-1]
    assert ((along.diff() > 0) & (along.diff() < 0.2)).all()
    assert route.toward(codes([0.5])).passes(codes([0.5])) == []


def test_sparse_codes_have_the_distances_and_gradients_of_dense_ones(route):
    values, directions = codes([0.1, 0.5, 0.8]).requires_grad_(), route.toward(codes([1.0]))
    sparse = select_top_k(values, 12)
    fast, plain = directions.distance(sparse), directions.distance(sparse.to_dense())
    assert_close(fast, plain)
    ours, theirs = (torch.autograd.grad(y.sum(), values, retain_graph=True) for y in (fast, plain))
    assert_close(ours, theirs)
    assert theirs[0].any()


def test_ten_times_the_data_make_a_route_of_the_same_size(route):
    shapes = [{k: v.shape for k, v in r.state_dict().items()} for r in (route, fitted(4000))]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize(("transitions", "still"), [(1, False), (3, False), (50, True)])
def test_next_to_no_data_give_finite_costs(transitions, still):
    directions = (route := fitted(transitions, still)).toward(codes([1.0]))
    assert route_cost(frame(0.0, 0.5), frame(1.0), route).isfinite().all()
    assert len(directions.passes(codes([0.0]))) <= 3 * transitions


def test_the_slow_direction_comes_first_though_it_varies_least():
    """Before a fast one, and before one that differs between the two episodes alone."""
    steps, frames = torch.arange(400.0), torch.arange(400).view(2, 200)
    look = torch.tensor([5.0, -5.0]).repeat_interleave(200)
    points = torch.stack([9 * (2.5 * steps).sin(), 0.1 * (0.5 * steps).sin(), look], dim=1)
    shuffled = frames[:, torch.randperm(200, generator=torch.Generator().manual_seed(0))]
    samples = torch.stack([frames[:, :-1], frames[:, 1:], shuffled[:, 1:]], dim=2).flatten(0, 1)
    slow = slow_directions(points, samples, 1)
    assert torch.corrcoef(torch.cat([points @ slow, points[:, 1:2]], dim=1).T)[0, 1].abs() > 0.99


def test_pauses_in_the_data_leave_the_last_stretch(route):
    assert fitted(400, pauses=250).stretch.item() == pytest.approx(route.stretch.item(), rel=0.5)


def test_the_share_of_connected_pairs(route):
    assert route.connected() == 1
    split = fitted(3)
    places, none = torch.tensor([[0.0], [1.0], [5.0], [6.0]]), torch.zeros(0, 2, dtype=torch.int64)
    _, split.previous = shortest_paths(places, none, neighbours=1)
    assert split.connected() == 0.5


def test_landmarks_cover_the_places_and_none_repeats():
    chosen, cells = farthest_points(torch.tensor([[0.0], [1.0], [10.0], [4.0], [10.0]]), 3)
    assert (chosen.tolist(), cells.tolist()) == ([0, 2, 3], [0, 0, 1, 2, 1])
    assert len(farthest_points(torch.tensor([[0.0], [1.0], [1.0]]), 3)[0]) == 2


def test_a_transition_leads_one_way_and_a_missing_path_is_longer_than_any():
    places = torch.tensor([[0.0], [1.0], [5.0], [6.0]])
    lengths, previous = shortest_paths(places, torch.tensor([[0, 2]]), neighbours=1)
    assert lengths[1].tolist() == [1, 0, 6, 7]
    assert previous[1, [3, 2, 0]].tolist() == [2, 0, 1]
    assert lengths[2].tolist() == [7 + 5, 7 + 4, 0, 1]


def test_the_cost_agrees_under_bf16(route):
    way, goal = select_top_k(codes([0.0, 0.5]), 12), frame(1.0)
    exact = route_cost(way, goal, route)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert_close(route_cost(way, goal, route), exact, rtol=0.03, atol=0)


def test_the_cost_stays_on_the_device():
    route, way = fitted(20).to("meta"), select_top_k(codes([0.0]).to("meta"), 4)
    assert route_cost(way, way, route).is_meta
