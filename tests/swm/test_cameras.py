"""Several cameras, and frames that are not square."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from toy_cameras import CARD, BallInBox, untrained

from swm_ray import make_env
from swm_ray.config.resolve import resolve
from swm_ray.envs.frames import frame_size
from swm_ray.errors import InputError
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_settings import BackboneConfig

NOW, GOAL, OTHER = (BallInBox().reset(seed=seed)[0] for seed in range(3))


def test_an_environment_gives_each_camera_under_its_name_and_at_its_size():
    seen = make_env(CARD, camera=["top", "front"]).reset(seed=0)[0]
    assert {name: view.shape for name, view in seen.items()} == {
        "top": (72, 72, 3),
        "front": (64, 96, 3),
    }
    assert make_env(CARD, camera="top").reset(seed=0)[0].keys() == {"image"}
    with pytest.raises(InputError, match="no image 'side'"):
        make_env(CARD, camera="top,side")


def test_each_camera_is_encoded_as_if_it_were_alone():
    model = untrained()
    alone = Backbone(model.backbone.config)
    alone.load_state_dict(model.backbone.state_dict())
    tokens = model.features([NOW, GOAL]).unflatten(1, model.backbone.grid)
    for name, own in zip(("front", "top"), tokens.chunk(2, dim=2), strict=True):
        assert_close(own.flatten(1, 2), alone(torch.tensor(np.stack([NOW[name], GOAL[name]]))))


@pytest.mark.parametrize("kind", ["vit", "compact"])
def test_a_goal_is_judged_by_the_cameras_that_it_shows(kind, monkeypatch):
    model, asked = untrained(**{"dynamics.model": kind}), []
    monkeypatch.setattr(
        "swm_ray.swm.model.solve", lambda search: asked.append(search) or search.start
    )
    for goal in (GOAL, {"front": GOAL["front"]}, {"sensors": {"top": GOAL["top"]}}):
        model.plan(NOW, goal)
    candidates = asked[0].sample(4)
    both, front, top = (search.costs(candidates) for search in asked)
    assert_close(front + top, both)
    assert front.min() > 0 < top.min()
    model.plan(NOW, GOAL | {"top": OTHER["top"]})
    model.plan(NOW, {"top": OTHER["top"]})
    assert_close(asked[3].costs(candidates) - asked[4].costs(candidates), front)


def test_a_missing_camera_is_named():
    model = untrained()
    with pytest.raises(InputError, match=r"cameras front, top\. An observation needs all"):
        model.plan({"front": NOW["front"]}, GOAL)
    with pytest.raises(InputError, match="Pass a mapping with a frame for each"):
        model.plan(NOW, GOAL["front"])
    with pytest.raises(InputError, match="The route needs a goal with every camera"):
        untrained(**{"planner.cost": "route"}).plan(NOW, {"top": GOAL["top"]})


def test_the_paper_crops_to_the_middle_and_other_presets_keep_all():
    parts = {
        preset: resolve("wall", settings=[("preset", preset)]).backbone.part(480, 640)
        for preset in ("paper", "cpu")
    }
    assert parts == {"paper": np.s_[0:480, 80:560], "cpu": np.s_[0:480, 0:640]}
    assert BackboneConfig(aspect="crop", crop=(0.5, 0, 1, 1)).part(40, 20) == np.s_[15:25, 10:20]


def test_a_frame_that_is_to_be_cropped_is_not_stretched_first():
    sizes = [
        frame_size((480, 640), resolve("gym:Pendulum-v1", settings=[setting]).env)
        for setting in (("preset", "paper"), ("backbone.aspect", "crop"), ("preset", "cpu"))
    ]
    assert sizes == [(224, 299), (224, 299), (224, 224)]
