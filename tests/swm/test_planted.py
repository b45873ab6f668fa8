"""Each measure of `swm-ray analyse` finds what was planted, and nothing once that is shuffled."""

import math
import warnings

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from toy_study import DOT, NOISE, WIDTH, X, Y, planted_study

from swm_ray import InputError
from swm_ray.evaluation.outcomes import Ending, Outcome, Replan
from swm_ray.evaluation.statistics import compared
from swm_ray.sparse.edits import Edit
from swm_ray.swm.interpret import image_scores
from swm_ray.swm.interpret.atlas import atlas
from swm_ray.swm.interpret.conditions import planning_score
from swm_ray.swm.interpret.interventions import effect
from swm_ray.swm.interpret.iou import grad_cam, iou, mask_iou, token_cam
from swm_ray.swm.interpret.overlap import overlap, overlap_counts
from swm_ray.swm.interpret.probes import STOP, compass, probes
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.tuning import state_bins, tuning
from swm_ray.swm.interpret.units import Units, action_effect, fewest_holding


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return planted_study(tmp_path_factory.mktemp("planted"), interventions={"share": 2 / WIDTH})


def test_directions_are_the_nearest_of_eight_and_short_ones_are_stops():
    angles = np.radians([0, 22, 23, 90, 180, -179, -90, -23, -22])
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    assert compass(vectors, 0.5, STOP).tolist() == [0, 0, 1, 2, 4, 4, 6, 7, 0]
    assert compass(0.4 * vectors[:2], 0.5, STOP).tolist() == [STOP, STOP]


def test_probes_read_what_the_tokens_hold_and_fall_to_chance_when_shuffled(study):
    numbers = probes(study).numbers
    for target in ("action", "region"):
        for space in study.spaces:
            assert numbers[target][space]["value"] > 0.8
            assert numbers[target][space]["shuffled"] == pytest.approx(1 / 8, abs=0.08)
        assert numbers[target]["majority"]["value"] == pytest.approx(1 / 8, abs=0.05)
    # The last position is independent of this one, and so tends to lie toward the middle.
    assert 0.25 < numbers["goal"]["dense"]["value"] < 0.6
    assert numbers["action"]["held_out_frames"] == numbers["goal"]["held_out_frames"] == 60 * 8


def test_a_probe_is_given_no_held_out_label(study, monkeypatch):
    monkeypatch.setattr(study.held_out, "states", -study.held_out.states)
    assert probes(study).numbers["region"]["dense"]["value"] < 0.05


def test_both_kinds_of_map_equal_a_worked_example():
    activations = torch.tensor([[[1.0, 2.0], [3.0, -4.0]]])
    gradients = torch.tensor([[[2.0, 0.0], [0.0, -1.0]]])
    assert grad_cam(activations, gradients).tolist() == [[0.0, 5.0]]  # weights 1 and -0.5
    assert token_cam(activations, gradients).tolist() == [[2.0, 4.0]]
    assert token_cam(activations, -gradients).tolist() == [[0.0, 0.0]]


def test_iou_equals_a_worked_example():
    masks = torch.zeros(3, 4, 4, dtype=torch.bool)
    masks[:, :2, :3] = True
    maps = torch.zeros(3, 4, 4)
    maps[0], maps[1, 1:3, 1:3] = 7 + 3 * masks[0], 1
    assert mask_iou(maps, masks, 0.5).tolist() == [1, 2 / 8, 0]


def test_maps_find_the_planted_object_and_other_frames_masks_give_chance(study):
    numbers = iou(study).numbers
    assert numbers["objects"] == ["dot"]
    # Bilinear enlarging rounds the patch's inner corner off.
    assert numbers["masks_at_patch_size"] == pytest.approx(1.25 - math.log(2) / 2, abs=1e-3)
    for own in (
        *(numbers["mt_cam"][space] for space in study.spaces),
        numbers["dynamics"]["dense"],
    ):
        assert (own["blank"], own["peak"], own["peak_chance"]) == (
            0,
            1,
            pytest.approx(0.25, abs=0.06),
        )
        assert own["value"] == pytest.approx(numbers["masks_at_patch_size"], abs=0.02)
        assert own["chance"] == pytest.approx(own["value"] / 4, abs=0.06)


def test_grad_cam_finds_an_object_that_is_stronger_than_usual(study, monkeypatch):
    """Its weights are means over patches, and so see only what changes their sum."""
    monkeypatch.setattr(Space, "mean", torch.zeros(()))
    for own in map(iou(study).numbers["grad_cam"].get, study.spaces):
        assert (own["value"], own["peak"]) == (pytest.approx(0.9, abs=0.02), 1)
        assert own["chance"] == pytest.approx(0.9 / 4, abs=0.06)
    monkeypatch.setattr(Space, "mean", torch.full((), 9.0))
    assert iou(study).numbers["grad_cam"]["dense"]["blank"] > 0.3


@pytest.fixture
def frames():
    rng = np.random.default_rng(0)
    truth = rng.integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    return (truth + rng.normal(0, 20, truth.shape)).clip(0, 255).astype(np.uint8), truth


def test_ssim_and_psnr_agree_with_scikit_image(frames):
    wang = dict(gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2)
    pairs = [(one / 255, other / 255) for one, other in zip(*frames, strict=True)]
    expected = [structural_similarity(*pair, **wang) for pair in pairs]
    assert image_scores.ssim(*frames) == pytest.approx(expected, abs=1e-6)
    expected = [peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
    assert image_scores.psnr(*frames) == pytest.approx(expected, abs=1e-4)


def test_ssim_and_psnr_have_their_known_values_and_fall_on_other_frames(frames):
    dark, light = (np.full((1, 16, 16, 3), shade, np.uint8) for shade in (100, 151))
    c1 = (0.01 * 255) ** 2
    assert image_scores.ssim(dark, light) == pytest.approx(
        (2 * 100 * 151 + c1) / (100**2 + 151**2 + c1)
    )
    assert image_scores.psnr(dark, light) == pytest.approx(20 * math.log10(5))
    noisy, truth = frames
    assert image_scores.psnr(truth, truth).tolist() == [100] * 4
    assert image_scores.ssim(noisy, truth).min() > 0.9
    assert np.abs(image_scores.ssim(noisy, truth[::-1])).max() < 0.1


def test_lpips_uses_the_network_in_a_file_and_refuses_another(frames, tmp_path):
    """ImageNet's weights are too large for a test, so these are VGG-16's initial ones."""
    import lpips
    from torchvision.models import vgg

    torch.manual_seed(0)
    features = vgg.make_layers(vgg.cfgs["D"])
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    weights = {f"features.{key}": value for key, value in features.state_dict().items()}
    save_file(weights, tmp_path / "vgg.safetensors")
    noisy, truth = frames
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        # Building VGG-16's classifier takes seconds, and LPIPS never reads it.
        bare = torch.nn.ModuleDict({"features": features})
        patch.setattr("torchvision.models.vgg16", lambda pretrained: bare)
        published = lpips.LPIPS(net="vgg", verbose=False)
    planes = (torch.tensor(one).permute(0, 3, 1, 2) / 255 for one in frames)
    expected = published(*planes, normalize=True).detach().flatten().numpy()
    score = image_scores.Lpips(tmp_path / "vgg.safetensors", torch.device("cpu"))
    assert score(noisy, truth) == pytest.approx(expected, rel=1e-4)
    assert score(truth, truth).max() == 0
    assert score(noisy, truth[::-1]).min() > 5 * expected.max()
    torch.save({"features.0.weight": weights["features.0.weight"]}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="does not hold VGG-16's"):
        image_scores.Lpips(tmp_path / "other.pth", torch.device("cpu"))


def test_overlap_counts_equal_a_worked_example_and_are_chance_between_strangers():
    given = torch.tensor([[[5.0, -4, 1, 0], [0, 0, 0, 2]]])
    predicted = torch.tensor([[[0.1, 3, -2, 0], [0, 0, 0, 1]]])
    assert overlap_counts(given, predicted, 2).tolist() == [0, 1, 0, 1]
    strangers = torch.randn(2, 500, 4, 32, generator=torch.Generator().manual_seed(0))
    assert overlap_counts(*strangers, 8).sum() / (500 * 4 * 8) == pytest.approx(8 / 32, abs=0.01)


def test_overlap_peaks_at_the_strong_channels(study):
    numbers, arrays = overlap(study)
    assert arrays["dense"][NOISE:].max() < 0.1 < arrays["dense"][:NOISE].min()
    assert numbers["dense"]["share"] > numbers["dense"]["shuffled"] + 0.1
    assert (numbers["dense"]["channels_for_half"], numbers["dense"]["chance"]) == (3, 4 / WIDTH)


def test_tuning_is_the_share_of_variance_within_patches_whatever_the_batches():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(4000, 2))
    bins = torch.from_numpy(state_bins(states))
    first, second = (bins[:, 0].T == 3).float()
    noise, place = (
        torch.randn(4000, generator=torch.Generator().manual_seed(0)),
        torch.tensor([0.0, 50]),
    )
    units = [first, first + second, first + noise * first.std(), noise, torch.ones(4000)]
    activations = torch.stack(units, dim=1)[:, None] + place[:, None]
    found = tuning(zip(activations.split(999), bins.split(999), strict=True))
    expected = [[1, 0.5, 0.5, 0, 0], [0, 0.5, 0, 0, 0]]
    np.testing.assert_allclose(found.explained, expected, atol=0.03)
    np.testing.assert_allclose(found.selectivity, [1, 0, 0.5, 0, 0], atol=0.03)
    assert found.variance[0] == pytest.approx(7 / 64, abs=1e-3)


def test_the_atlas_names_what_each_channel_follows(study):
    numbers, arrays = atlas(study)
    assert numbers["variables"] == ["x", "y", "dot in the patch"]
    assert arrays["dense/follows"][[X, Y, DOT]].tolist() == [0, 1, 2]
    assert arrays["dense/explained"][:3].min() > 0.97 > 0.05 > arrays["dense/explained"][3:].max()
    dense, pca = (numbers[kind]["explained"] for kind in ("dense", "pca"))
    # Principal directions mix channels of like variance.
    assert dense["best"] > 0.95 > pca["best"] > 0.5
    assert max(dense["shuffled"]["best"], pca["shuffled"]["best"]) < 0.05
    assert arrays["sparse/follows"][[X, WIDTH + X, WIDTH + Y, DOT]].tolist() == [0, 0, 1, 2]
    assert numbers["thinned"]["rate"] == pytest.approx(8 / 32, abs=0.03)
    assert numbers["random"]["selectivity"]["best"] < numbers["dense"]["selectivity"]["best"]
    # 64 cells fit 63/539 of any noise.
    assert arrays["dense/place"][[X, Y, NOISE]] == pytest.approx([1, 1, 63 / 539], abs=0.04)
    np.testing.assert_allclose(arrays["dense/where"][DOT], 0.25, atol=0.05)
    rows = study.held_out.shuffled()[arrays["dense/frames"][DOT]]
    assert (
        study.held_out.store.gather("tokens", rows, arrays["dense/patches"][DOT])[:, DOT] == 5
    ).all()


def test_the_fewest_amounts_that_hold_a_share():
    amounts = torch.tensor([1.0, 0, 6, 3])
    found = [fewest_holding(amounts, share).tolist() for share in (0.6, 0.61, 1)]
    assert found == [[2], [2, 3], [2, 3, 0]]


def test_only_units_that_actions_move_stay_in_the_cost(study):
    space = study.spaces["dense"]
    expected = [1 / 3] * 2 + [0] * (WIDTH - 2)  # the variance of an action
    np.testing.assert_allclose(action_effect(space), expected, atol=0.03)
    assert (~Units(space, study.settings, ()).unmoved.held).nonzero().flatten().tolist() == [X, Y]


def test_chosen_units_follow_the_state_and_random_ones_are_others(study):
    units = Units(study.spaces["dense"], study.settings, ())
    assert sorted(units.chosen.tolist()) == [X, Y]
    draws = [frozenset(units.random(draw).tolist()) for draw in range(20)]
    assert all(len(drawn) == 2 and not drawn & {X, Y} for drawn in draws)
    assert len(set(draws)) > 10
    clamp = units.edit("clamp_chosen", 0)
    np.testing.assert_allclose(clamp.values[:, X], 2 / math.sqrt(3), atol=0.1)


def test_zeroing_what_frames_are_drawn_from_changes_them_by_half_of_a_stranger(study):
    space, windows = study.spaces["dense"], study.windows(1, 400)

    def zeroed(unit):
        return effect(study, space, windows, Edit.of(torch.tensor([unit]), 0 * space.mean))

    assert zeroed(X)["frame_change"] == pytest.approx(0.5, abs=0.06)
    assert zeroed(NOISE)["frame_change"] == 0
    assert zeroed(X)["prediction_change"] == 0  # no other channel depends on it
    assert zeroed(DOT)["variance_share"] == pytest.approx(75 / 16 / (75 / 16 + 4 / 3), abs=0.02)


def test_a_unit_that_feeds_another_changes_the_prediction(study, monkeypatch):
    def leak(window, actions, newest_only):
        return window._replace(visual=window.visual[..., [X]].expand_as(window.visual))

    monkeypatch.setattr(study.model.dynamics, "forward", leak)
    space, windows = study.spaces["dense"], study.windows(1, 400)
    edits = (Edit.of(torch.tensor([unit]), 0 * space.mean) for unit in (X, NOISE))
    changes = [effect(study, space, windows, edit)["prediction_change"] for edit in edits]
    assert changes == [pytest.approx(0.5, abs=0.06), 0]


def test_planning_is_scored_beside_random_actions():
    def outcome(solved, lucky):
        endings = {
            "planner": Ending(solved, {"distance": 2}, 1),
            "random": Ending(lucky, {"distance": 6}, 1),
        }
        return Outcome([], [], 0, None, 9, [Replan(solved, 2, 0, 0, 0, 0)], endings, "cpu")

    score = planning_score([outcome(n < 8, n < 1) for n in range(10)])
    expected = dict(
        tasks=10, distance=2, random_distance=6, success_rate=0.8, random_success_rate=0.1
    )
    assert score == pytest.approx(expected | {"low": 0.4902, "high": 0.9433}, abs=1e-4)
    assert "success_rate" not in planning_score([outcome(None, None)])


def test_a_difference_is_paired_and_counts_episodes_not_frames():
    rng = np.random.default_rng(0)
    episodes, dense = np.arange(100).repeat(50), rng.normal(size=100).repeat(50)
    record = compared({"sparse": dense + 0.01, "dense": dense}, episodes)
    assert record["dense"]["high"] - record["dense"]["low"] == pytest.approx(
        2 * 1.96 / 10, rel=0.15
    )
    assert list(record["difference"].values()) == pytest.approx([0.01] * 3)
