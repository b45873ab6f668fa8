"""New looks for frames, and the encoder that learns to ignore them."""

import math

import pytest
import torch
from torch.testing import assert_close
from toy_runs import make_run

from swm_ray.config.resolve import resolve
from swm_ray.engine.keys import StageKeys
from swm_ray.engine.resume import check_accepts
from swm_ray.errors import InputError
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.compact.compressor import CompressorSizes, PatchComponents
from swm_ray.swm.compact.robust import RobustEncoder, kept_units, look_shares
from swm_ray.swm.compact.settings import CompressConfig, RobustConfig
from swm_ray.swm.restyling import find_scenery, restyle, turn_hue


def test_a_batch_must_have_room_for_every_look():
    RobustConfig(looks=12, batch=16)
    with pytest.raises(InputError, match=r"room for 12 restyled frames.*robust\.looks \(13\)"):
        resolve("wall", settings=[("robust.looks", 13), ("robust.batch", 16)])


def test_a_third_of_a_turn_passes_red_to_green():
    images = torch.rand(1, 3, 2, 2)
    assert_close(turn_hue(images, torch.tensor(math.tau / 3)), images.roll(1, dims=1))


def test_looks_vary_with_the_seed_alone_and_an_object_stays_where_it_is():
    scenery = torch.ones(3, 16, 16)
    (scene := scenery.clone())[:, 4:7, 9:12] = torch.tensor([0.1, 0.2, 0.8])[:, None, None]

    def restyled(image, seed):
        return restyle(image.expand(200, -1, -1, -1), scenery, torch.Generator().manual_seed(seed))

    looks = restyled(scene, 0)
    assert torch.equal(looks, restyled(scene, 0))
    assert not torch.equal(looks, restyled(scene, 1))
    assert 0 <= looks.min() <= looks.max() <= 1
    assert looks[:, :, 0, 0].std(dim=0).min() > 0.15 < looks[:, :, 5, 10].std(dim=0).min()
    differs = (looks - restyled(scenery, 0)).abs().mean(dim=(0, 1)) > 0.05
    assert torch.equal(differs, scene[0] < 1)


def test_some_backdrops_have_hard_edges_and_some_have_none():
    scenery = torch.ones(3, 48, 48)
    looks = restyle(scenery.expand(200, -1, -1, -1), scenery, torch.Generator().manual_seed(0))
    steps, spans = looks.diff(dim=3).abs().amax((1, 2, 3)), looks.amax((2, 3)) - looks.amin((2, 3))
    hardness = (steps / spans.amax(1))[spans.amax(1) > 0.2]
    assert (hardness > 0.6).float().mean() > 0.1 < (hardness < 0.2).float().mean()


def test_an_object_that_mostly_rests_is_no_part_of_the_scenery_and_a_wall_is():
    (room := torch.ones(3, 16, 16))[:, :, 3] = 0.3
    frames = room.repeat(20, 1, 1, 1)
    frames[:18, :, 4:7, 9:12] = 0.1
    frames[18:, :, 10:13, 2:5] = 0.1  # where it hides some of the wall
    assert torch.equal(find_scenery(frames), room)


def test_units_are_told_apart_by_what_changes_them():
    plain = torch.tensor([[1.0, 0, 1, 5], [-1, 0, -1, 5]])[:, None]
    restyled = plain + torch.tensor([0.0, 2, 2, 0])
    assert_close(look_shares(plain, restyled), torch.tensor([0, 1, 0.8, 1]))
    assert kept_units(plain, restyled, left_out=0.5).tolist() == [True, False, True, False]
    assert kept_units(plain, restyled, left_out=0).all()


def test_a_unit_that_is_left_out_changes_nothing():
    tokens, components = (
        torch.randn(50, 4, 3),
        PatchComponents(CompressorSizes(2, 2, 3, None, 2, 2)),
    )
    components.fit(tokens, None, torch.tensor([True, False, True]))
    assert_close(components(tokens + torch.tensor([0, 9.0, 0])), components(tokens))
    assert not torch.allclose(components(tokens + torch.tensor([9.0, 0, 0])), components(tokens))


def test_a_patch_sees_no_neighbour_of_another_camera():
    sizes = CompressorSizes(2, 4, 5, None, 5, 2, views=2)
    model = RobustEncoder(RobustConfig(patch_width=8), CompressConfig(width=3), sizes)
    before = torch.randn(1, 2, 4, 5)
    (after := before.clone())[:, :, 2:] += 1
    changed = model.pool(before.flatten(1, 2)) != model.pool(after.flatten(1, 2))
    assert changed[0].tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("regime", ["topk", "dense"])
def test_it_cannot_be_added_to_a_run_whose_results_would_stay(regime, tmp_path):
    settings = {"dynamics.regime": regime}
    run = RunFolder(make_run(tmp_path / "run", 1.0, "pusht", settings=settings))
    robust = resolve("pusht", settings=(settings | {"robust.enabled": True}).items())
    with pytest.raises(InputError, match=r"robust\.enabled is False there"):
        check_accepts(run, robust)


@pytest.mark.parametrize(("regime", "shared"), [("topk", False), ("dense", True)])
def test_new_looks_reach_the_compressor_only_through_an_sae(regime, shared):
    plain, robust = (
        StageKeys(resolve("pusht", settings=[("dynamics.regime", regime), setting]), {})
        for setting in (("robust.enabled", False), ("robust.enabled", True))
    )
    assert (plain.output("compress") == robust.output("compress")) == shared
    assert plain.output("plan") != robust.output("plan")
