import itertools
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from toy_dreamer import BATCH, LENGTH, random_sequences, tiny_dreamer

from swm_ray.dreamer.atc import random_shift, same_episode, standardise
from swm_ray.dreamer.inputs import DreamerStep, Observations
from swm_ray.training.objective import Workers


def atc_metrics(model, batch):
    embeddings = model.world.encoder(batch.observations)
    loss, more = model.atc(model, DreamerStep(batch, embeddings, None, Workers(), BATCH))
    return {f"atc_{name}": value for name, value in (more | {"loss": loss}).items()}


def test_each_frame_shifts_one_of_four_ways_with_its_edge_repeated():
    torch.manual_seed(0)
    image = np.arange(6 * 9 * 2, dtype=np.uint8).reshape(6, 9, 2)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), mode="edge")
    allowed = {padded[y : y + 6, x : x + 9].tobytes() for y, x in ((0, 2), (4, 2), (2, 0), (2, 4))}
    shifted = random_shift(torch.from_numpy(image).expand(1, 50, -1, -1, -1), 2)
    assert {frame.numpy().tobytes() for frame in shifted[0]} == allowed


def test_only_the_given_share_of_frames_is_shifted():
    torch.manual_seed(0)
    images = torch.arange(25).view(5, 5, 1).expand(2000, -1, -1, -1)
    moved = (random_shift(images, 1, 0.1) != images).flatten(1).any(dim=1)
    assert moved.float().mean().item() == pytest.approx(0.1, abs=0.02)


def test_standardising_removes_what_all_frames_share():
    embeddings = torch.tensor([[[101.0, 7.0]], [[99.0, 7.0]]])
    assert_close(
        standardise(embeddings, Workers(), 2), torch.tensor([[[1.0, 0]], [[-1, 0]]]) * 2**0.5
    )


def test_pairs_across_an_episodes_end_are_found():
    first = torch.tensor([[True, False, False, True, False, False, False]])
    assert same_episode(first, 2).tolist() == [[True, False, False, True, True]]


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("negatives", ["all", "sequence", "time"])
def test_the_loss_matches_the_equation_term_by_term(negatives, masked):
    settings = {"shift": 0, "offset": 2, "negatives": negatives, "mask_ends": masked}
    model = tiny_dreamer({"atc": settings}).requires_grad_(False)
    atc, batch = model.atc, random_sequences(model)
    for weight in atc.target_encoder.parameters():
        weight.mul_(1.1)
    anchors = atc.projection(model.world.encoder(batch.observations))
    positives = atc.target_projection(atc.target_encoder(batch.observations))

    pairs, losses = list(itertools.product(range(BATCH), range(LENGTH - 2))), []
    for row, step in pairs:
        if masked and batch.first[row, step + 1 : step + 3].any():
            continue
        predicted = (anchors[row, step] + atc.predictor(anchors[row, step])) @ atc.matrix.weight.T
        terms = {
            (r, t): math.exp(predicted @ positives[r, t + 2])
            for r, t in pairs
            if {"all": True, "sequence": r == row, "time": t == step}[negatives]
        }
        losses.append(-math.log(terms[row, step] / sum(terms.values())))
    metrics = atc_metrics(model, batch)
    assert metrics["atc_pairs"] == len(losses) == len(pairs) - 2 * masked
    assert metrics["atc_loss"].item() == pytest.approx(np.mean(losses), rel=1e-5)
    assert metrics["atc_chance"].item() == pytest.approx(1 / len(terms))


def test_anchors_and_positives_are_both_shifted():
    model, seen = tiny_dreamer(), []
    batch = random_sequences(model)
    for encoder in (model.world.encoder, model.atc.target_encoder):
        encoder.register_forward_pre_hook(lambda _, given: seen.append(given[0].image))
    atc_metrics(model, batch)
    for shifted, original in zip(seen[1:], (batch.image[:, :-4], batch.image[:, 4:]), strict=True):
        moves = [original.roll(by, axis) == shifted for by in (-1, 1) for axis in (2, 3)]
        assert torch.stack(moves)[..., 1:-1, 1:-1, :].flatten(3).all(dim=3).any(dim=0).all()


def test_a_batch_without_pairs_costs_nothing():
    model = tiny_dreamer()
    batch = random_sequences(model)
    assert atc_metrics(model, batch._replace(first=torch.ones_like(batch.first)))["atc_loss"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"shift": 0},
        {"standardise": True},
        {"projection": None, "predictor": None, "bilinear": False},
    ],
)
def test_the_gradient_reaches_the_online_encoder_and_never_the_target(settings):
    model = tiny_dreamer({"atc": settings})
    atc_metrics(model, random_sequences(model))["atc_loss"].backward()
    for name, weight in model.named_parameters():
        online = name.startswith(("world.encoder", "atc.")) and "target" not in name
        assert (weight.grad is not None and bool(weight.grad.any())) is online, name


def test_the_targets_move_by_their_rates():
    model = tiny_dreamer().requires_grad_(False)
    pairs = [
        (model.world.encoder, model.atc.target_encoder, 0.01),
        (model.atc.projection, model.atc.target_projection, 0.01),
        (model.behaviour.critic, model.behaviour.slow_critic, 0.02),
    ]
    for online, _, _ in pairs:
        torch._foreach_add_([*online.parameters()], 1)
    model.update_targets()
    for online, target, rate in pairs:
        for fast, slow in zip(online.parameters(), target.parameters(), strict=True):
            assert_close(slow, fast - 1 + rate)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, "target"), ({"act_with": "online"}, "online"), ({"enabled": False}, "online")],
)
def test_the_chosen_encoder_acts(settings, expected):
    model, used = tiny_dreamer({"atc": settings}), []
    model.world.encoder.register_forward_hook(lambda *_: used.append("online"))
    if model.atc:
        model.atc.target_encoder.register_forward_hook(lambda *_: used.append("target"))
    seen = Observations(torch.zeros(1, 16, 16, 3, dtype=torch.uint8), None)
    model.act(seen, torch.tensor([True]), model.blank_memory(1), None)
    assert used == [expected]


def test_the_shift_touches_the_atc_branch_alone_and_off_computes_nothing():
    on, off = tiny_dreamer(), tiny_dreamer({"atc.enabled": False})
    batch, found = random_sequences(on), []
    for model in (on, off):
        torch.manual_seed(1)
        found.append(model.world_loss(batch, Workers(), BATCH)[0].metrics)
    assert found[1] == {name: value for name, value in found[0].items() if "atc" not in name}
    assert not any("atc" in name for name in off.state_dict())
