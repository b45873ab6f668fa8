"""A stray CPU tensor or a host sync fails on the meta device, as it would hurt on a GPU."""

import pytest
import torch
from toy_models import random_windows, rollout_cost, search_of, tiny_dynamics

from swm_ray.planning.planners import Problem
from swm_ray.planning.search import cem, gd, mppi
from swm_ray.planning.settings import CemConfig, GdConfig, MppiConfig, PlannerConfig
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.dynamics.objective import DynamicsObjective
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective
from swm_ray.swm.settings import SaeConfig
from swm_ray.swm.views import jitter_colour
from swm_ray.training.objective import Workers
from swm_ray.training.task import to_device

META = torch.device("meta")


def sae_case():
    objective = SaeObjective(SparseAutoencoder(8, 32, 4), SaeConfig(batch=6), Workers())
    return objective, SaeBatch(torch.randn(6, 8), torch.randn(6, 2, 8))


def dynamics_case(regime):
    model = tiny_dynamics(regime=regime, rollout_steps=2, standardise=True)
    return DynamicsObjective(model), random_windows(model)


CASES = {"sae": sae_case} | {r: lambda r=r: dynamics_case(r) for r in ("dense", "full", "topk")}


@pytest.mark.parametrize("case", CASES)
def test_objectives_stay_on_the_device(case):
    objective, batch = CASES[case]()
    objective.to(META)(to_device(batch, META)).value.backward()
    assert all(weight.grad.is_meta for weight in objective.parameters())


@pytest.mark.parametrize("case", CASES)
def test_objectives_agree_under_bf16(case):
    objective, batch = CASES[case]()
    exact = objective(batch).value.item()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = objective(batch).value
    loss.backward()
    assert loss.item() == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("planner", [cem, gd, mppi])
def test_planners_stay_on_the_device(planner):
    model = tiny_dynamics().to(META)
    config = PlannerConfig(
        name=planner.__name__,
        proprio_weight=1.0,
        cem=CemConfig(samples=4, elites=2, iterations=2, keep=1),
        gd=GdConfig(steps=1),
        mppi=MppiConfig(samples=2, iterations=1),
    )
    problem = Problem(rollout_cost(model, config), *model.action_bounds, 4, 2, torch.Generator())
    assert planner(search_of(problem, config)).is_meta


@pytest.mark.parametrize("regime", ["dense", "topk"])
def test_rollouts_agree_under_bf16(regime):
    model = tiny_dynamics(regime=regime, carry=True, standardise=True).requires_grad_(False)
    cost, candidates = rollout_cost(model, PlannerConfig()), torch.randn(3, 4, 2)
    exact = cost(candidates)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        torch.testing.assert_close(cost(candidates), exact, rtol=0.1, atol=0)


def test_the_backbone_and_views_stay_on_the_device():
    backbone = Backbone(BackboneConfig(image_size=28)).to(META)
    images = backbone.resize(torch.zeros(2, 50, 50, 3, dtype=torch.uint8, device=META))
    assert backbone.tokens(jitter_colour(images, 0.2, torch.Generator())).is_meta
