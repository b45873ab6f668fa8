import json
import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

from swm_ray.config.resolve import resolve
from swm_ray.dreamer.env import build_agent_env
from swm_ray.envs.control import ControlEnv
from swm_ray.envs.distracting import DistractingEnv
from swm_ray.envs.distracting.camera import WanderingCamera
from swm_ray.envs.distracting.colour import DriftingColours
from swm_ray.errors import InputError

QUICK = dict(size=32, fast_render=True)


@pytest.fixture
def ramps(tmp_path):
    """Red counts the frames. Blue tells training from evaluation, and green top from bottom."""
    for name, blue in (("a", 0), ("b", 200)):
        (tmp_path / name).mkdir()
        for number in range(5):
            frame = np.full((40, 60, 3), (50 * number, 0, blue), dtype=np.uint8)
            frame[:20, :, 1] = 255
            Image.fromarray(frame).save(tmp_path / name / f"{number}.png")
    return tmp_path


def camera_axes(env):
    data = env.physics.data
    return data.cam_xpos[0].copy(), data.cam_xmat[0].reshape(3, 3).copy()


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_gymnasiums_checker_passes():
    with DistractingEnv("finger_spin", difficulty="hard", **QUICK) as env:
        check_env(env)


def test_pixels_change_and_physics_does_not():
    actions = np.random.default_rng(0).uniform(-1, 1, (10, 6))
    with (
        ControlEnv("walker_walk", **QUICK) as clean,
        DistractingEnv("walker_walk", difficulty="hard", **QUICK) as distracting,
    ):
        for seed in (5, None, None):
            clean.reset(seed=seed)
            distracting.reset(seed=seed)
            for action in actions:
                expected, seen = clean.step(action), distracting.step(action)
                assert seen[1:4] == expected[1:4]
                np.testing.assert_array_equal(seen[4]["state"], expected[4]["state"])
                assert (seen[0]["image"] != expected[0]["image"]).any(-1).mean() > 0.9


@pytest.mark.parametrize("dynamic", [False, True])
def test_distractions_differ_between_episodes_and_move_only_if_dynamic(dynamic):
    def look(env):
        corner = env.render()[:3, :3]
        return [*camera_axes(env), env.physics.model.mat_rgba.copy(), corner]

    def changed(before, after):
        return [not np.array_equal(*pair) for pair in zip(before, after, strict=True)]

    with DistractingEnv("cartpole_balance", dynamic=dynamic, **QUICK) as env:
        env.reset(seed=0)
        first = look(env)
        env.step(np.ones(1))
        assert changed(first, look(env)) == [dynamic] * 4
        env.reset()
        assert changed(first, look(env)) == [True] * 4


def test_distractions_advance_inside_action_repeat():
    with (
        DistractingEnv("cartpole_balance", action_repeat=1, **QUICK) as single,
        DistractingEnv("cartpole_balance", action_repeat=3, **QUICK) as triple,
    ):
        single.reset(seed=0)
        triple.reset(seed=0)
        images = [single.step(np.ones(1))[0]["image"] for _ in range(3)]
        np.testing.assert_array_equal(triple.step(np.ones(1))[0]["image"], images[-1])


def test_evaluation_can_play_the_training_clips(ramps):
    settings = {"env.backgrounds": str(ramps), "env.eval_clips": "training"}
    config = resolve("distracting/cheetah_run", settings=settings.items())
    with build_agent_env(config.env, "eval") as env:
        expected = dict(split="eval", eval_clips="training", clips=["a"])
        assert expected.items() < env.unwrapped.protocol().items()


@pytest.mark.parametrize(("split", "clip", "blue"), [("train", "a", 0), ("eval", "b", 200)])
def test_the_sky_plays_the_splits_clip_upright_and_back_and_forth(ramps, split, clip, blue):
    with DistractingEnv("cheetah_run", 32, 1, True, backgrounds=str(ramps), split=split) as env:
        env.reset(seed=0)
        sky = np.array([env.step(np.zeros(6))[0]["image"][0, 16] for _ in range(10)], dtype=int)
        protocol = env.protocol()
    assert set(sky[:, 0]) == {0, 50, 100, 150, 200}
    assert set(np.diff(sky[:, 0])) == {-50, 50}
    assert (sky[:, 1:] == [255, blue]).all()
    assert (protocol["backgrounds"], protocol["clips"]) == (str(ramps), [clip])


@pytest.mark.parametrize(
    ("task", "difficulty", "scale", "clips", "alpha"),
    [
        ("reacher_easy", "easy", 0.1, 4, 0),
        ("cartpole_swingup", "Medium", 0.2, 8, 0.3),
        ("cheetah_run", "hard", 0.3, 60, 1),
    ],
)
def test_the_protocol_is_applied_and_recorded(task, difficulty, scale, clips, alpha):
    with DistractingEnv(task, difficulty=difficulty, **QUICK) as env:
        protocol = json.loads(json.dumps(env.protocol()))
        materials = env.physics.named.model.mat_rgba
        original = materials[:].copy()
        env.reset(seed=0)
        assert 0.8 * scale < np.abs(materials[:] - original).max() <= scale + 1e-6
        assert materials["grid", "a"] == pytest.approx(alpha)
    assert len(protocol["clips"]) == clips
    expected = dict(scale=scale, dynamic=True, backgrounds="generated", split="train")
    assert expected.items() <= protocol.items()


def test_the_camera_roams_its_range_at_a_capped_speed_and_keeps_its_aim():
    scale, swing = 0.3, 0.3 * math.pi / 2
    with ControlEnv("cheetah_run", **QUICK) as env:
        env.reset(seed=0)
        eye, axes = camera_axes(env)
        agent = env.physics.data.subtree_com[1].copy()
        radius = np.linalg.norm(eye - agent)
        target = eye - radius * axes[:, 2]
        camera = WanderingCamera(env.physics, 0, scale)
        camera.reset(np.random.default_rng(0))
        path = []
        for _ in range(3000):
            camera.advance()
            camera.apply()
            path.append(camera_axes(env))
    eyes, frames = map(np.array, zip(*path, strict=True))
    x, y, z = (eyes - agent).T
    distances = np.sqrt(x**2 + y**2 + z**2)
    rolls = np.arctan2(frames[:, 2, 0], frames[:, 2, 1])
    azimuth, polar = math.atan2(*(eye - agent)[1::-1]), math.acos((eye - agent)[2] / radius)
    for values, limits in (
        (distances / radius, (0.85, 1.45)),
        (np.arctan2(y, x), (azimuth - swing, azimuth + swing)),
        (np.arccos(z / distances), (polar - swing, math.pi / 2)),
        (rolls, (-swing, swing)),
    ):
        assert (values.min(), values.max()) == pytest.approx(limits)
    speeds = np.linalg.norm(np.diff(eyes, axis=0), axis=1)
    assert speeds.max() == pytest.approx(0.4 * scale * radius / 4, rel=0.02)
    assert np.abs(np.diff(rolls)).max() == pytest.approx(scale * math.pi / 50)
    sight = (eyes - target) / np.linalg.norm(eyes - target, axis=1, keepdims=True)
    np.testing.assert_allclose(frames[:, :, 2], sight, atol=1e-9)


def test_a_tracking_camera_follows_the_agent():
    with DistractingEnv("walker_walk", dynamic=False, action_repeat=20, **QUICK) as env:
        env.reset(seed=0)
        eye, agent = camera_axes(env)[0], env.physics.data.subtree_com[1].copy()
        env.step(np.ones(6))
        moved = env.physics.data.subtree_com[1] - agent
        assert np.linalg.norm(moved) > 0.1
        np.testing.assert_allclose(camera_axes(env)[0] - eye, moved)


def test_an_overhead_camera_crosses_the_pole_without_spinning():
    crossings = 0
    with DistractingEnv("reacher_easy", difficulty="hard", **QUICK) as env:
        for seed in range(20):
            env.reset(seed=seed)
            env.camera.pose[2] = 0.01
            path = []
            for _ in range(20):
                env.camera.apply()
                path.append(camera_axes(env))
                env.camera.advance()
            eyes, frames = map(np.array, zip(*path, strict=True))
            crossings += eyes[:, 0].min() < 0 < eyes[:, 0].max()
            assert np.abs(np.diff(frames, axis=0)).max() < 0.1
    assert crossings >= 5


def test_colours_take_small_steps_within_their_range():
    rgb = np.tile([0.0, 0.5, 0.9], (500, 1))
    colours = DriftingColours(rgb, scale=0.2)
    colours.reset(np.random.default_rng(0))
    start = rgb.copy()
    colours.advance()
    assert (rgb - start).std() == pytest.approx(0.006, rel=0.1)
    for _ in range(50):
        colours.advance()
    np.testing.assert_allclose([rgb.min(0), rgb.max(0)], [[0, 0.3, 0.7], [0.2, 0.7, 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(difficulty="meduim"), "Did you mean 'medium'"),
        (dict(split="test"), "unknown split 'test'"),
        (dict(dynamic="false"), "true or false"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        DistractingEnv("cheetah_run", **arguments)
