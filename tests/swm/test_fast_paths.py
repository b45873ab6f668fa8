"""Each fast path against its plain twin, in values and in gradients."""

import pytest
import torch
from torch.testing import assert_close
from toy_models import CHANNELS, PATCHES, random_frames, rollout_cost, tiny_dynamics

from swm_ray.bench.plain_plan import plain_costs
from swm_ray.bench.plain_sae import plain_sae_loss, plain_top_k
from swm_ray.bench.timing import count_flops
from swm_ray.planning.costs import code_distance
from swm_ray.planning.settings import PlannerConfig
from swm_ray.sparse.codes import as_dense, keep_top_k, select_top_k
from swm_ray.sparse.products import product
from swm_ray.swm import sae_losses
from swm_ray.swm.dynamics.vit import Latent
from swm_ray.swm.dynamics.vit_rollout import CachedRollout
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective
from swm_ray.swm.settings import SaeConfig
from swm_ray.training.muon import muon
from swm_ray.training.objective import Workers


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_twins(fast, plain, leaves):
    assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(plain)
    ours, theirs = (torch.autograd.grad(y, leaves, weights) for y in (fast, plain))
    assert all(gradient.any() for gradient in theirs)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def as_latent(frames):
    visual, proprio = zip(*frames, strict=True)
    return Latent(torch.stack([*map(as_dense, visual)], dim=1), torch.stack(proprio, dim=1))


@pytest.mark.parametrize("top_k", [1, 9, 30, 40])
def test_top_k(top_k):
    values = torch.randn(6, 3, 40, requires_grad=True)
    assert_twins(keep_top_k(values, top_k), plain_top_k(values, top_k), [values])


def test_top_k_tells_apart_values_that_differ_in_their_last_bits():
    values = 1 + 2.0**-23 * torch.rand(100, 1536).argsort(dim=1)
    values[50:] = torch.randn(50, 1536)
    assert torch.equal(keep_top_k(values, 128), plain_top_k(values, 128))


@pytest.mark.parametrize(("latents", "width"), [(40, 7), (300, 800)])
def test_products_with_codes(latents, width):
    values = torch.randn(2, 3, latents, requires_grad=True)
    table = torch.randn(latents, width, requires_grad=True)
    fast = product(select_top_k(values, 5), table)
    assert_twins(fast, plain_top_k(values, 5) @ table, [values, table])


def test_the_distance_of_sparse_codes():
    values, goal = torch.randn(3, 4, 20, requires_grad=True), keep_top_k(torch.randn(1, 4, 20), 5)
    plain = (plain_top_k(values, 5) - goal).square().mean(dim=(1, 2))
    assert_twins(code_distance(select_top_k(values, 5), goal), plain, [values])


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("aux_k", [2, 512])
def test_the_sae_objective(aux_k, as_on_a_gpu, monkeypatch):
    if as_on_a_gpu:
        monkeypatch.setattr(sae_losses, "in_cpu_floats", lambda values: False)
    sae, config = SparseAutoencoder(8, 32, 4), SaeConfig(batch=12, aux_k=aux_k, aux_weight=1.0)
    for bias in (sae.encoder_bias, sae.pre_bias):
        torch.nn.init.normal_(bias, std=0.3)
    objective, dead = SaeObjective(sae, config, Workers()).eval(), torch.arange(32) % 4 == 0
    objective.idle[dead] = config.dead_after
    batch = SaeBatch(torch.randn(12, 8), torch.randn(12, 2, 8))
    plain = plain_sae_loss(sae, config, batch, dead)
    assert_twins(objective(batch).value, plain, [*sae.parameters()])


@pytest.mark.parametrize(("history", "observed"), [(1, 1), (2, 2), (3, 1), (3, 2), (3, 3)])
@pytest.mark.parametrize(
    ("settings", "feedback"),
    [
        ({"regime": "topk"}, "topk"),
        ({"regime": "topk", "standardise": True, "carry": True, "proprio": False}, "topk"),
        ({"regime": "topk", "standardise": True, "carry": True}, "relu"),
        ({"regime": "full", "standardise": True, "carry": True}, "topk"),
        ({"regime": "dense", "standardise": True, "carry": True}, "topk"),
        ({"regime": "dense", "standardise": True, "width": 6}, "topk"),
    ],
)
def test_rollouts(settings, feedback, history, observed):
    model = tiny_dynamics(history=history, **settings).requires_grad_(False)
    if model.config.standardise:
        model.visual_scale.set(torch.rand(PATCHES, CHANNELS), torch.tensor(0.7))
    seen, past = random_frames(model, observed), torch.randn(1, 2 * observed - 2, 2)
    future = torch.randn(3, 10, 2, requires_grad=True)
    fast = as_latent(CachedRollout(model, feedback).frames(seen, past, future))

    window = Latent(*(part.expand(3, *part.shape[1:]) for part in as_latent(seen)))
    actions = model.joined(torch.cat([past.expand(3, -1, -1), future], dim=1))
    steps = model.imagine(window, model.action_embedder(actions), feedback)
    plain = Latent(*(torch.cat(part, 1) for part in zip(*(fed for _, fed in steps), strict=True)))
    flat = (torch.cat([part.flatten() for part in latent]) for latent in (fast, plain))
    assert_twins(*flat, [future])


def test_dino_wms_procedure_scores_candidates_as_we_do():
    model = tiny_dynamics(regime="dense").requires_grad_(False)
    cost = rollout_cost(model, PlannerConfig(proprio_weight=0.5))
    candidates = torch.randn(130, 10, 2, requires_grad=True)  # more than a CPU takes at once
    plain = plain_costs(model, as_latent([*cost.observed, cost.goal]), 0.5, candidates)
    assert_twins(cost(candidates), plain, [candidates])


@pytest.mark.parametrize("regime", ["dense", "full", "topk"])
def test_reported_flops_equal_torchs_count(regime):
    model = tiny_dynamics(regime=regime).requires_grad_(False)
    rollout, seen = CachedRollout(model, "topk"), random_frames(model, 2)
    counted = count_flops(
        lambda: [*rollout.frames(seen, torch.randn(1, 2, 2), torch.randn(3, 8, 2))]
    )
    embedding = count_flops(lambda: model.action_embedder(torch.randn(1 + 3 * 4, 4)))
    assert rollout.flops == counted - embedding


@pytest.mark.parametrize("shape", [(24, 60), (60, 24)])
def test_muon_in_float32_moves_as_torchs_in_bf16(shape):
    ours, theirs = (torch.full(shape, 0.01, requires_grad=True) for _ in range(2))
    reference = torch.optim.Muon([theirs], weight_decay=50, adjust_lr_fn="match_rms_adamw")
    optimisers = (muon([ours], weight_decay=50), reference)
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - theirs.mean()).norm()
