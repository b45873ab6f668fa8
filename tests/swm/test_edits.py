"""Interventions and the image decoder."""

from dataclasses import replace

import pytest
import torch
from toy_models import CHANNELS, PATCHES, random_frames, rollout_cost, tiny_dynamics

from swm_ray.config.resolve import resolve
from swm_ray.planning.costs import TerminalCost
from swm_ray.planning.settings import PlannerConfig
from swm_ray.sparse.codes import as_dense
from swm_ray.sparse.edits import Edit
from swm_ray.swm.decoder import DecoderObjective, ImageDecoder
from swm_ray.swm.dynamics.vit import Latent
from swm_ray.swm.dynamics.vit_rollout import CachedRollout
from swm_ray.swm.interpret.settings import DecoderConfig


@pytest.mark.parametrize("regime", ["dense", "topk"])
@torch.no_grad()
def test_the_planners_rollout_holds_units_as_the_plain_one_does(regime):
    model = tiny_dynamics(regime=regime, history=2, carry=True).eval()
    edit = Edit.of(torch.tensor([1, 7]), torch.full((PATCHES, CHANNELS), 3.0))
    (first,), taken = random_frames(model, 1), torch.randn(1, 8, 2)
    fast = list(CachedRollout(model, "topk", edit).frames([first], taken[:, :0], taken))
    actions = model.action_embedder(model.joined(taken))
    window = Latent(as_dense(first.visual)[:, None], first.proprio[:, None])
    plain, free = (
        [fed for _, fed in model.imagine(window, actions, "topk", e)] for e in (edit, None)
    )
    for one, other in zip(fast, plain, strict=True):
        torch.testing.assert_close(one.visual, other.visual[:, 0], atol=1e-5, rtol=1e-4)
        assert (one.visual[..., [1, 7]] == 3).all()
    assert not torch.allclose(plain[-1].visual[..., ~edit.held], free[-1].visual[..., ~edit.held])


@torch.no_grad()
def test_a_blind_cost_leaves_its_units_out():
    model, candidates = tiny_dynamics(regime="dense").eval(), torch.randn(3, 4, 2)
    cost = rollout_cost(model, PlannerConfig())
    blind = Edit.of(torch.arange(2, CHANNELS), torch.ones(PATCHES, CHANNELS))
    *_, final = cost.rollout.frames(cost.observed, cost.past_actions, candidates)
    expected = (final.visual - cost.goal.visual)[..., :2].square().sum(dim=(1, 2)) / (
        PATCHES * CHANNELS
    )
    torch.testing.assert_close(
        replace(cost, cost=TerminalCost(None), blind=blind)(candidates), expected
    )


def test_the_papers_decoder_has_the_layers_of_table_8():
    with torch.device("meta"):
        decoder = ImageDecoder(resolve(settings=[("preset", "paper")]).decoder, 14, 384)
        assert decoder(torch.zeros(2, 196, 384)).shape == (2, 224, 224, 3)
    entry, blocks, up = 9 * 384 * 384, 4 * (9 * 384 * 128 + 128 * 384), 16 * 384 * 192
    weights = sum(weight.numel() for weight in decoder.parameters() if weight.ndim > 1)
    assert weights == 2 * (entry + blocks + up) + 16 * 192 * (384 + 3)


@pytest.mark.parametrize("grid", [1, 2, 3])
def test_the_decoder_learns_where_a_dot_is(grid):
    torch.manual_seed(0)
    config = DecoderConfig(image_size=32, channels=16, blocks=1, block_channels=8, batch=4)
    tokens, frames = torch.randn(4, grid**2, 8), torch.full((4, 32, 32, 3), 200, dtype=torch.uint8)
    for number, frame in enumerate(frames):
        frame[8 * number : 8 * number + 6, 10:16] = 0
    decoder = ImageDecoder(config, grid, 8)
    decoder.calibrate(tokens, frames)
    objective, optimiser = DecoderObjective(decoder), torch.optim.Adam(decoder.parameters(), 1e-2)
    assert objective((tokens, frames)).value.item() == pytest.approx(1, abs=0.1)
    for _ in range(120):
        optimiser.zero_grad()
        objective((tokens, frames)).value.backward()
        optimiser.step()
    assert objective((tokens, frames)).value < 0.2
    assert decoder.draw(tokens)[2, 19, 13].max() < 60
