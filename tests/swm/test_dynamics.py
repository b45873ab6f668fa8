import pytest
import torch
from torch.testing import assert_close
from toy_models import CHANNELS, PATCHES, TOP_K, random_windows, tiny_dynamics

from swm_ray.swm.dynamics.objective import DynamicsObjective, rollout_errors
from swm_ray.swm.dynamics.vit import Latent
from swm_ray.swm.dynamics.vit_losses import active_set_loss, full_loss

REGIMES = ["dense", "full", "topk"]


def inputs(model, frames):
    return model.embed(random_windows(model, frames).window(model))


def test_the_losses_match_a_worked_example():
    predicted, target = torch.tensor([1.0, 3.0, -2.0, 0.5]), torch.tensor([2.0, 0.0, 0.0, 0.5])
    assert full_loss(predicted, target) == 1 + 9 + 4
    assert active_set_loss(predicted, target, inactive_weight=0) == 1
    assert active_set_loss(predicted, target, inactive_weight=0.25) == 1 + 9 / 4


@pytest.mark.parametrize("regime", REGIMES)
def test_a_prediction_sees_its_own_frame_and_earlier_ones_only(regime):
    model = tiny_dynamics(regime=regime)
    truth, actions = inputs(model, 4)
    window = truth.frames(slice(3))
    before = model(window, actions).visual
    for part in (window.visual[:, 1, 0], window.proprio[:, 1], actions[:, 1]):
        part.detach()[..., 0] += 1
        after = model(window, actions).visual
        assert torch.equal(after[:, 0], before[:, 0])
        assert (after[:, 1:] != before[:, 1:]).any(dim=-1).all()
        before = after


def test_topk_embeds_which_units_are_active_in_128_channels():
    model = tiny_dynamics(regime="topk")
    truth, actions = inputs(model, 2)
    window = truth.frames(slice(1))
    moved = Latent(window.visual.roll(1, dims=-1), window.proprio)
    assert model.token_width == 128 + 10 + 10
    assert not torch.allclose(model(window, actions).visual, model(moved, actions).visual)


@pytest.mark.parametrize("history", [1, 2, 3])
def test_a_rollout_equals_a_plain_sliding_window(history):
    model = tiny_dynamics(history=history)
    truth, actions = inputs(model, 6)
    frames = truth.frames(slice(1))
    for step, (_, fed) in enumerate(model.imagine(frames, actions, "topk"), 1):
        predicted = model(frames.frames(slice(-history, None)), actions[:, :step][:, -history:])
        frames = frames.then(model.feed_back(predicted.frames(slice(-1, None)), "topk"))
        assert_close(fed.visual, frames.visual[:, -1:])
        assert (fed.visual != 0).sum(dim=-1).max() <= TOP_K
    assert step == 5


def test_relu_feedback_keeps_every_positive_unit():
    values = Latent(torch.randn(1, 1, PATCHES, CHANNELS), torch.zeros(1, 1, 10))
    assert torch.equal(tiny_dynamics().feed_back(values, "relu").visual, values.visual.relu())


def test_the_dense_loss_is_dino_wms_mean_squared_error():
    model = tiny_dynamics(regime="dense")
    windows = random_windows(model)
    truth, actions = model.embed(windows.window(model))
    predicted = model(truth.frames(slice(3)), actions)

    def tokens(latent):
        return torch.cat(
            [latent.visual, latent.proprio[:, :, None].expand(-1, -1, PATCHES, -1)], -1
        )

    expected = torch.nn.functional.mse_loss(tokens(predicted), tokens(truth)[:, 1:])
    assert_close(DynamicsObjective(model)(windows).value, expected)


def test_the_multi_step_loss_starts_from_predictions():
    model = tiny_dynamics(regime="full", history=1, rollout_steps=2, proprio=False)
    windows = random_windows(model)
    metrics = DynamicsObjective(model)(windows).metrics
    windows.values[:, 1] += 1
    changed = DynamicsObjective(model)(windows).metrics
    assert changed["one_step"] != metrics["one_step"]
    assert changed["multi_step"] == metrics["multi_step"]
    assert_close(metrics["loss"], (metrics["one_step"] + metrics["multi_step"]) / 2)


def test_rollout_errors_compare_with_the_last_frame():
    model = tiny_dynamics(regime="dense", history=1, proprio=False)
    windows = random_windows(model, 3)
    truth, actions = model.embed(windows.window(model))
    frame = truth.frames(slice(1))
    for action in actions.split(1, dim=1):
        frame = model(frame, action)
    guesses = torch.stack([frame.visual[:, 0], windows.values[:, 0]])
    expected = (guesses - windows.values[:, 2]).square().flatten(1).sum(dim=1)
    assert_close(rollout_errors(model, windows.window(model)), expected)


@pytest.mark.parametrize(("gate", "share"), [(50.0, 1), (0.0, 0.5)])
def test_carry_adds_its_share_of_each_input_patch(gate, share):
    model = tiny_dynamics(carry=True)
    for weight in (*model.head.parameters(), model.carry_gate.weight):
        torch.nn.init.zeros_(weight)
    torch.nn.init.constant_(model.carry_gate.bias, gate)
    truth, actions = inputs(model, 3)
    newest = model(seen := truth.frames(slice(2)), actions, newest_only=True)
    assert_close(newest.visual, share * seen.visual[:, 1:])
