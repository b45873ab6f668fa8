import json
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

from swm_ray import InputError
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import architecture
from swm_ray.swm.interpret.sampling import square
from swm_ray.swm.jobs.backbone import convert_backbone
from swm_ray.swm.weights import StoredBackbone

REFERENCE = Path(__file__).parents[1] / "reference"


def converted(folder, **settings):
    config = BackboneConfig(**settings)
    convert_backbone(config, folder / "backbone", "")
    return StoredBackbone(folder / "backbone", config).load()


@pytest.mark.parametrize("size", [518, 196])
def test_tokens_equal_those_recorded_from_transformers(tmp_path, size):
    recorded = json.loads((REFERENCE / "dinov2_tokens.json").read_text())[str(size)]
    frame = np.array(Image.open(REFERENCE / "wall.png").convert("RGB"))
    tokens = converted(tmp_path, image_size=size)(torch.from_numpy(frame)[None])
    assert tokens.shape == (1, (size // 14) ** 2, 384)
    ours = tokens[0, recorded["patches"], recorded["channels"]]
    assert_close(ours, torch.tensor(recorded["values"]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(224, 224), (9, 70)])
def test_resizing_frame_by_frame_equals_resizing_the_batch(shape):
    backbone = Backbone(BackboneConfig(name="vit_tiny_patch16_224", image_size=32))
    frames = torch.randint(256, (3, *shape, 3), dtype=torch.uint8)
    images = frames.permute(0, 3, 1, 2).float() / 255
    plain = torch.nn.functional.interpolate(images, (32, 32), mode="bilinear", antialias=True)
    assert_close(backbone.resize(frames), plain, atol=0, rtol=0)


def test_a_batch_that_passes_in_parts_gives_the_tokens_of_one_pass(monkeypatch):
    monkeypatch.setattr("swm_ray.swm.backbone._CPU_PATCHES", 8)
    backbone = Backbone(BackboneConfig(name="vit_tiny_patch16_224", image_size=32))
    images = torch.rand(5, 3, 32, 32)
    plain = backbone.network.vit.forward_features(2 * images - 1)[:, 1:]
    assert_close(backbone.tokens(images), plain, atol=1e-4, rtol=0)


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_another_timm_vit_loads_from_a_local_file(tmp_path, suffix):
    vit = timm.create_model("vit_tiny_patch16_224", img_size=32).eval()
    path = tmp_path / f"my weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(vit.state_dict(), path)
    backbone = converted(tmp_path, name="vit_tiny_patch16_224", weights=str(path), image_size=32)
    frames = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    expected = vit.forward_features(frames.permute(0, 3, 1, 2) / 127.5 - 1)[:, 1:]
    assert_close(backbone(frames), expected, atol=1e-4, rtol=0)


def test_incomplete_weights_are_refused_and_never_filled_at_random(tmp_path):
    save_file({"cls_token": torch.zeros(1, 1, 384)}, tmp_path / "few.safetensors")
    with pytest.raises(InputError, match="pos_embed' is missing"):
        converted(tmp_path, weights=str(tmp_path / "few.safetensors"))
    assert not (tmp_path / "backbone").exists()


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"cls_token": Payload()}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="code in it is never run"):
        converted(tmp_path, weights=str(tmp_path / "weights.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name", ["vit_small_patch14_reg4_dinov2", "deit_tiny_patch16_224", "eva02_tiny_patch14_224"]
)
def test_the_quick_look_at_timm_agrees_with_the_built_model(name):
    config = BackboneConfig(name=name, image_size=112)
    found, backbone = architecture(config), Backbone(config)
    tokens = backbone(torch.zeros(1, 20, 30, 3, dtype=torch.uint8))
    assert tokens.shape == (1, found.patches, found.width)


def test_an_earlier_layer_is_that_block_of_the_whole_model_under_the_final_norm(tmp_path):
    early, whole = (converted(tmp_path / str(n), image_size=28, layer=n) for n in (3, None))
    frames, seen = torch.randint(256, (2, 28, 28, 3), dtype=torch.uint8), []
    (vit := whole.network.vit).blocks[2].register_forward_hook(lambda *call: seen.append(call[2]))
    whole(frames)
    assert_close(early(frames), vit.norm(seen[0])[:, 1:])
    assert len(early.network.vit.blocks) == 3


@pytest.mark.parametrize("name", ["vit_small_patch14_dinov2", "vit_tiny_patch16_224"])
def test_a_layer_that_the_model_lacks_is_refused(name):
    with pytest.raises(InputError, match="has 12 blocks"):
        architecture(BackboneConfig(name=name, image_size=112, layer=13))


def test_a_crop_is_all_that_the_backbone_and_the_analyses_see():
    config = BackboneConfig(image_size=28, layer=1, crop=(0.25, 0.0, 0.75, 0.4))
    frames = torch.randint(256, (1, 70, 56, 3), dtype=torch.uint8)
    part = frames[:, :28, 14:42]
    assert_close((backbone := Backbone(config)).resize(frames), part.permute(0, 3, 1, 2) / 255)
    assert (square(frames[0].numpy(), 28, backbone) == part[0].numpy()).all()
