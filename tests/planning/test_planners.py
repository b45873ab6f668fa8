from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from toy_models import PATCHES, rollout_cost, search_of, tiny_dynamics

from swm_ray import InputError
from swm_ray.planning import search as searching
from swm_ray.planning.costs import NearestCost, TerminalCost
from swm_ray.planning.planners import Problem
from swm_ray.planning.settings import (
    CemConfig,
    GdConfig,
    MpcConfig,
    MppiConfig,
    NoiseConfig,
    PlannerConfig,
)

LOW, HIGH = torch.tensor([-0.1, 0.5]), torch.tensor([2.0, 0.7])
QUICK = {"cem": CemConfig(samples=12, elites=3, iterations=3), "gd": GdConfig(steps=3, starts=4)}


def search(cost, chunk=64):
    return Problem(cost, LOW, HIGH, 4, chunk, torch.Generator().manual_seed(0))


def solve(problem, config):
    return searching.solve(search_of(problem, config))


def test_terminal_cost_matches_a_worked_example():
    final = torch.tensor([[1.0, 2.0], [0.0, 4.0]])
    assert TerminalCost(None)(torch.stack([9 * final, final])[None], torch.ones(2, 2)) == 11 / 4


def test_proprioception_adds_its_weighted_mean_squared_error():
    model, candidates, costs = tiny_dynamics(), torch.zeros(1, 2, 2), []
    for weight in (0, 0.5):
        torch.manual_seed(0)
        cost = rollout_cost(model, PlannerConfig(proprio_weight=weight))
        (final,) = cost.rollout.frames(cost.observed, cost.past_actions, candidates)
        cost.goal = cost.goal._replace(proprio=final.proprio + 3)
        costs.append(cost(candidates))
    assert (costs[1] - costs[0]).item() == pytest.approx(0.5 * 3**2)


@pytest.mark.parametrize("name", ["cem", "gd", "mppi"])
def test_the_constrained_optimum_is_found_with_legal_candidates_only(name):
    def cost(candidates):
        assert ((candidates >= LOW) & (candidates <= HIGH)).all()
        return (candidates - 1).square().sum(dim=(1, 2))

    settings = {"gd": GdConfig(steps=50, learning_rate=0.2), "mppi": MppiConfig(iterations=30)}
    plan = solve(search(cost), PlannerConfig(name=name, **settings))
    assert_close(plan, torch.tensor([1.0, 0.7]).expand(4, 2), atol=0.03, rtol=0)


@pytest.mark.parametrize(("samples", "elites"), [(8, 1), (8, 8), (1, 1)])
def test_any_number_of_elites_gives_a_finite_plan(samples, elites):
    config = PlannerConfig(name="cem", cem=CemConfig(samples=samples, elites=elites))
    assert solve(search(lambda c: c.sum(dim=(1, 2))), config).isfinite().all()


def test_a_diverged_rollout_is_never_an_elite():
    def cost(candidates):
        return torch.where(candidates[:, 0, 0] > 1, torch.nan, -candidates[:, 0, 0])

    assert 0.9 < solve(search(cost), PlannerConfig(name="cem"))[0, 0] <= 1


def test_mpc_uses_its_own_iteration_count():
    calls = []
    config = PlannerConfig(name="mpc", mpc=MpcConfig(cem_iterations=7), **QUICK)
    solve(search(lambda c: calls.append(c) or c.sum(dim=(1, 2))), config)
    assert len(calls) == 7


@pytest.mark.parametrize("name", ["cem", "gd"])
def test_chunks_bound_the_batch_and_do_not_change_the_plan(name):
    model, config = tiny_dynamics().requires_grad_(False), PlannerConfig(name=name, **QUICK)
    cost, batches = rollout_cost(model, config), []
    whole = solve(search(cost), config)
    model.action_embedder.register_forward_pre_hook(lambda _, args: batches.append(len(args[0])))
    assert_close(solve(search(cost, chunk=3), config), whole)
    assert max(batches) == 3


@pytest.mark.parametrize("feedback", ["topk", "relu"])
def test_gradients_reach_the_first_action_through_the_feedback(feedback):
    cost = rollout_cost(tiny_dynamics(history=1, proprio=False), PlannerConfig(feedback=feedback))
    candidates = torch.zeros(1, 6, 2, requires_grad=True)
    cost(candidates).backward()
    assert candidates.grad[0, 0].abs().min() > 0


def test_token_ops_add_up_over_a_growing_window():
    cost = rollout_cost(tiny_dynamics(history=3).requires_grad_(False), PlannerConfig())
    cost(torch.zeros(7, 10, 2))
    assert cost.rollout.model_steps == 7 * 5
    assert cost.rollout.token_ops == 7 * 128 * PATCHES * (1 + 2 + 3 + 3 + 3)


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_categorical_cem_finds_a_sequence_with_one_hot_candidates_only(correlation):
    low, high = torch.tensor([-0.5, -1.0, -0.4]), torch.tensor([2.0, 1.0, 2.5])
    wanted = torch.tensor([2, 2, 0, 0, 0, 1, 1, 2])

    def cost(candidates):
        assert ((candidates == high).sum(dim=-1) == 1).all()
        assert ((candidates == low).sum(dim=-1) == 2).all()
        return ((candidates == high).int().argmax(dim=-1) != wanted).sum(dim=1).float()

    problem = Problem(cost, low, high, 8, 64, torch.Generator().manual_seed(0), discrete=True)
    cem = CemConfig(samples=64, elites=6, iterations=6, correlation=correlation)
    assert cost(solve(problem, PlannerConfig(name="cem", cem=cem))[None]) == 0
    for name in ("gd", "mppi"):
        with pytest.raises(InputError, match=f"{name} cannot plan over discrete actions"):
            solve(problem, PlannerConfig(name=name))


def test_effort_is_priced_in_units_of_the_codes_variance():
    model, candidates = tiny_dynamics(standardise=True), torch.full((1, 4, 2), 3.0)
    model.visual_scale.spread.fill_(2)
    costs = []
    for weight in (0, 0.5):
        torch.manual_seed(0)
        costs.append(rollout_cost(model, PlannerConfig(effort_weight=weight))(candidates))
    assert (costs[1] - costs[0]).item() == pytest.approx(0.5 * 2**2 * 3**2)


def test_noise_is_held_and_correlated_between_draws():
    noise = (
        search(None)
        ._replace(steps=7, frameskip=3)
        .noise(4000, NoiseConfig(hold=True, correlation=0.6))[..., 0]
    )
    assert torch.equal(noise, noise[:, [0, 0, 0, 3, 3, 3, 6]])
    expected = torch.tensor([[1, 0.6, 0.36], [0.6, 1, 0.6], [0.36, 0.6, 1]])
    assert_close(noise[:, ::3].T.cov(), expected, atol=0.06, rtol=0)


def test_with_kept_elites_the_plan_is_the_best_ever_seen_and_none_is_scored_twice():
    seen = []

    def cost(candidates):  # each iteration scores worse than all before it
        seen.append(candidates)
        return candidates.sum(dim=(1, 2)) + 100 * len(seen)

    cem = CemConfig(samples=12, elites=4, iterations=3, keep=2, result="best")
    plan = solve(search(cost), PlannerConfig(name="cem", cem=cem))
    assert [len(candidates) for candidates in seen] == [12] * 3
    assert torch.equal(plan, seen[0][seen[0].sum(dim=(1, 2)).argmin()])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_mppi_matches_a_worked_example_at_any_scale_of_cost(scale):
    seen, costs = [], torch.tensor([3.0, 1.0, 5.0, torch.nan])
    mppi = MppiConfig(samples=4, iterations=1, temperature=0.5)
    plan = solve(
        search(lambda c: seen.append(c) or scale * costs), PlannerConfig(name="mppi", mppi=mppi)
    )
    weights = torch.tensor([-2.0, 0.0, -4.0, -torch.inf]).exp()
    assert_close(plan, torch.tensordot(weights / weights.sum(), seen[0], dims=1))


@pytest.mark.parametrize("name", ["cem", "gd", "mppi"])
def test_candidates_stay_within_the_action_limit(name):
    def cost(candidates):
        assert candidates.square().mean(dim=-1).max() <= 0.5**2 + 1e-6
        return -candidates.sum(dim=(1, 2))

    problem = search(cost)._replace(low=-torch.ones(2), high=torch.ones(2), limit=0.5)
    plan = solve(problem, PlannerConfig(name=name, gd=GdConfig(steps=20)))
    assert_close(plan, torch.full((4, 2), 0.5), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("planner", "expected"),
    [({"mpc": {"execute": 1}}, 1), ({"mpc": {"execute": 2}}, 4), ({"name": "cem"}, 25)],
)
def test_a_plan_may_arrive_early_only_where_the_controller_looks(planner, expected):
    cost = NearestCost(SimpleNamespace(planner=PlannerConfig(horizon=5, **planner)))
    assert cost(torch.tensor([3.0, 4, 1, 2, 5]).view(1, 5, 1), torch.zeros(1)) == expected
