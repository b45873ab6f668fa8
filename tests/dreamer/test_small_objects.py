"""The background, the weight on motion and the thumbnails."""

import pytest
import torch
from torch.testing import assert_close
from toy_dreamer import BATCH, random_sequences, tiny_dreamer

from swm_ray.config.resolve import resolve
from swm_ray.dreamer.atc import random_shift
from swm_ray.dreamer.inputs import DreamerStep, Observations
from swm_ray.dreamer.small_objects import (
    BACKGROUND_UPDATES,
    StillScene,
    ThumbnailLoss,
    motion_loss,
    thumbnails,
)
from swm_ray.training.objective import Workers

ON = {"model.small_objects": True}


def test_the_background_is_the_mean_of_the_first_updates_and_then_stays():
    background = StillScene((1, 1, 1))
    for level in range(2 * BACKGROUND_UPDATES):
        background.include(torch.full((1, 1, 1), float(level)))
    assert background.mean.item() == pytest.approx((BACKGROUND_UPDATES - 1) / 2, abs=1e-3)


def test_after_one_update_a_still_scene_is_blank_to_each_encoder_and_drawn_by_the_decoder():
    model = tiny_dreamer(ON)
    batch = random_sequences(model)
    scene = batch.image[0, 0]
    model(batch._replace(image=scene.expand_as(batch.image)), Workers(), BATCH)
    for encoder in (model.world.encoder, model.atc.target_encoder):
        assert not encoder(Observations(scene, None)).any()
    drawn = model.world.decoder.image(torch.randn(model.world.rssm.features))
    assert_close(drawn, scene / 255, atol=0.05, rtol=0)


def test_held_out_frames_change_no_statistic():
    model = tiny_dreamer(ON)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    with torch.no_grad():
        (_, metrics), _ = model.world_loss(random_sequences(model), Workers(), BATCH)
    assert min(metrics["motion_loss"], metrics["thumbnail_loss"]) > 0
    assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_a_shift_moves_the_object_and_leaves_the_background():
    torch.manual_seed(0)
    background, scene = StillScene((9, 9, 1)), torch.randint(100, (9, 9, 1))
    background.include(scene.float())
    frames = scene.byte().repeat(40, 1, 1, 1)
    frames[:, 4, 4] += 50
    found = (random_shift(frames, 2, 1.0, background) - scene)[..., 0]
    assert (found.sum(dim=(1, 2)) == 50).all()
    assert {(y, x) for _, y, x in found.nonzero().tolist()} == {(2, 4), (6, 4), (4, 2), (4, 6)}


def test_motion_weighs_a_lone_pixel_heavily_and_a_moving_scene_once():
    frames = torch.zeros(2, 4, 1000)
    frames[0, 1, 7] = 0.5  # it shows in one frame, so it marks that one and both neighbours
    frames[0, 3, 9] = 0.01  # too faint
    frames[1, 1::2] = 0.5
    found = motion_loss(torch.ones_like(frames), frames)
    assert_close(found, torch.tensor([[1 / 0.003] * 3 + [0.0], [1000 / 1.002] * 4]))


def test_a_thumbnail_tells_a_pixels_place_within_its_cell():
    images = torch.zeros(1, 2, 64, 64, 3, dtype=torch.uint8)
    images[0, 0, 20, 41] = images[0, 1, 21, 42] = 255
    finest = thumbnails(images)[0, :, :256].view(2, 16, 16)
    assert_close(finest.sum(dim=(1, 2)), torch.full((2,), 1 / 16))
    centres = 4 * torch.arange(16.0) + 1.5
    assert_close(16 * finest.sum(dim=2) @ centres, torch.tensor([20.0, 21.0]))
    assert_close(16 * finest.sum(dim=1) @ centres, torch.tensor([41.0, 42.0]))


def test_a_faint_object_costs_as_much_as_a_bright_one_and_a_still_scene_nothing():
    def cost(level):
        batch, loss = random_sequences(tiny_dreamer(), 2, 8), ThumbnailLoss(4)
        batch.image.fill_(30)[:, ::2, 4:8, 4:8] += level
        return (
            loss(None, DreamerStep(batch, None, torch.zeros(2, 8, 4), Workers(), 2)).mean().item()
        )

    assert cost(0) < 1e-3
    assert cost(40) > 16
    assert cost(200) == pytest.approx(cost(40), rel=0.15)


def test_a_vector_has_no_small_objects():
    plain, same = (tiny_dreamer(settings, image=None, vector=2) for settings in ({}, ON))
    assert_close(same.state_dict(), plain.state_dict())
    assert same(random_sequences(same), Workers(), BATCH).value.isfinite()


def test_atari_has_it_under_cpu_alone():
    now, paper = (resolve("atari/pong", settings=[("preset", name)]) for name in ("cpu", "paper"))
    assert (now.model.small_objects, paper.model.small_objects) == (True, False)
