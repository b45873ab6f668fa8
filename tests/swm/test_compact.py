"""The compact model's networks and losses, against values that are worked out apart."""

import math

import pytest
import torch
from torch.testing import assert_close

from swm_ray.swm.compact.compressor import (
    CompressorSizes,
    PatchComponents,
    moments,
    soft_points,
)
from swm_ray.swm.compact.losses import neighbour_loss
from swm_ray.swm.compact.past import Past
from swm_ray.swm.compact.proposal import Hindsight, LearnedProposal, ProposalSizes
from swm_ray.swm.compact.settings import ProposalConfig
from swm_ray.swm.dynamics.base import DynamicsSizes, History
from swm_ray.swm.dynamics.compact import CompactDynamics
from swm_ray.swm.imagination import linear_painter
from swm_ray.swm.interpret.reading import contributions, units_for_half
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.settings import DynamicsConfig

PLACES = torch.tensor([[-0.5, -0.5, 0.5, 0.5], [-0.5, 0.5, -0.5, 0.5]])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_point_is_the_mean_of_the_votes():
    votes = torch.full((1, 4, 3), -99.0)
    votes[0, 0], votes[0, 3] = torch.tensor([[0.0, 1, 0], [math.log(3), 0, -1]])
    # A quarter at (-0.5 + 0.5, -0.5), and three quarters at (0.5, 0.5 - 0.5).
    assert_close(soft_points(votes, PLACES), torch.tensor([[0.375, -0.125]]))


def test_moments_match_a_worked_example():
    features = torch.tensor([1.0, 2, 4, 8]).view(1, 4, 1)
    assert_close(moments(features, PLACES), torch.tensor([[15, 4.5, 2.5]]) / 2)


def test_the_neighbour_loss_matches_a_worked_example():
    anchors, candidates = torch.tensor([[0.0, 0]]), torch.tensor([[3.0, 4], [0, 1]])
    far, own = math.sqrt(25.01), math.sqrt(1.01)
    expected = math.log(1 + math.exp(1.4) * math.exp(own - far))
    assert_close(neighbour_loss(anchors, candidates, first=1), torch.tensor([expected]))


def test_components_lose_nothing_of_tokens_of_that_rank():
    tokens = torch.randn(200, 4, 3) @ torch.randn(3, 10) + torch.randn(4, 10)
    components = PatchComponents(CompressorSizes(2, 2, 10, None, 3, 2))
    components.fit(tokens, None)
    assert_close(components.codes(components(tokens)), tokens, atol=1e-4, rtol=0)
    assert_close(components(tokens).mean(dim=0), torch.zeros(4, 3), atol=1e-4, rtol=0)


def test_components_of_codes_are_those_of_the_decoded_tokens():
    sae = SparseAutoencoder(10, 24, 5).requires_grad_(False)
    codes = sae.encode(torch.randn(200, 4, 10))
    sparse = PatchComponents(CompressorSizes(2, 2, 24, 5, 3, 2))
    dense = PatchComponents(CompressorSizes(2, 2, 10, None, 3, 2))
    sparse.fit(codes, sae)
    dense.fit(tokens := codes.to_dense() @ sae.decoder.T, None)
    assert_close(sparse(codes).abs(), dense(tokens).abs(), atol=1e-3, rtol=0)


def test_a_forgotten_past_looks_like_the_start_of_an_attempt():
    whole = Past(torch.randn(1, 3, 2).expand(2000, -1, -1), torch.ones(2000, 2, 1))
    forgotten, shares = whole.partly_forgotten(), []
    for seen in (3, 2, 1):
        start = Past.padded(whole.latents[:1, -seen:], whole.actions[:1, : seen - 1], 3)
        same = [(a == b).flatten(1).all(dim=1) for a, b in zip(forgotten, start, strict=True)]
        shares.append((same[0] & same[1]).float().mean().item())
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_a_rollout_equals_single_steps_and_reads_the_speed():
    config = DynamicsConfig(model="compact", history=2, frameskip=1, depth=1, proprio=False)
    model = CompactDynamics(config, DynamicsSizes(4, 24, 5, 2, 0, latent=3))
    latents, actions = torch.randn(5, 2, 3), torch.randn(5, 4, 2)

    def follow(latents, actions):
        return model.follow(History(latents, latents[..., :0], actions))

    whole, path = follow(latents, actions), latents
    for step in range(3):
        path = torch.cat([path, follow(path[:, -2:], actions[:, step : step + 2])], dim=1)
    assert_close(whole, path[:, 2:])
    assert not torch.allclose(whole, follow(latents[:, [1, 1]], actions))


@pytest.mark.parametrize("discrete", [False, True])
def test_hindsight_teaches_the_way_to_a_goal(discrete):
    """On a line, where an episode keeps its direction."""
    config = ProposalConfig(horizon=3, hidden=32, blocks=1)
    model = LearnedProposal(config, ProposalSizes(1, 1, 1, 1 + discrete, discrete))
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(200):
        now, right, left = torch.randn(64, 1), torch.randint(2, (64, 1)), torch.randint(1, 4, (64,))
        move = 2.0 * right - 1
        actions = torch.cat([1 - right, right], dim=1).float() if discrete else move
        latents, goals = torch.stack([now, now + move], dim=1), now + move * left[:, None]
        optimiser.zero_grad()
        model.losses(Hindsight(latents, actions[:, None], goals, left))["loss"].mean().backward()
        optimiser.step()
    for goal, expected in ((3.0, [0.0, 1.0]), (-3.0, [1.0, 0.0])):
        taken = torch.zeros(0, 1 + discrete)
        plan = model.plan(torch.zeros(1, 1), taken, torch.tensor([goal]), 3)
        wanted = torch.tensor([expected if discrete else [goal / 3]] * 3)
        assert_close(plan, wanted, atol=0.25, rtol=0)


def test_the_painter_draws_what_tokens_hold_linearly():
    images = torch.rand(300, 3, 4, 6)
    patches = images.unflatten(2, (2, 2)).unflatten(4, (3, 2)).permute(0, 2, 4, 1, 3, 5)
    tokens = patches.reshape(300, 6, 12) @ torch.linalg.qr(torch.randn(12, 12))[0]
    paint = linear_painter(tokens[:250], images[:250], (2, 3))
    assert_close(paint(tokens[250:]), images[250:], atol=0.01, rtol=0)


def test_a_number_reads_the_units_that_both_enter_it_and_vary():
    weights = torch.tensor([[3.0, 0], [-1, 1], [9, 9], [0, 1]])
    frames = torch.tensor([[1.0, 1, 5, 0], [-1, -1, 5, 0]])[:, None]
    _, shares = contributions(lambda codes: codes.sum(1) @ weights, frames.split(1), frames.mean(0))
    assert_close(shares, torch.tensor([[0.75, 0], [0.25, 1], [0, 0], [0, 0]]))
    assert units_for_half(torch.tensor([[0.2, 0.6], [0.4, 0.2], [0.4, 0.2]])).tolist() == [2, 1]
