"""How other people's environments are brought into the form that each method needs."""

import gymnasium as gym
import numpy as np
import pytest

from swm_ray import make_env
from swm_ray.config.common import EnvConfig
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.env import build_agent_env
from swm_ray.dreamer.settings import DreamerEnvConfig
from swm_ray.envs import moments
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import build_env, protocol

CAMERAS = {"name": "cameras", "entry_point": "toy_envs:Cameras"}


@pytest.mark.parametrize(
    ("camera", "shape", "pixel"),
    [("eyes.front", (224, 224, 3), [255, 128, 0]), ("eyes.wrist", (12, 10, 3), [7, 7, 7])],
)
def test_swm_sees_one_rgb_image_and_the_other_numbers(camera, shape, pixel):
    env = build_env(EnvConfig(**CAMERAS, camera=camera))
    assert [env.action_space.low.tolist(), env.action_space.high.tolist()] == [[0, -3], [1, -2]]
    env.reset(seed=0)
    seen = env.step(np.float32([0.5, -2.5]))[0]
    assert seen in env.observation_space
    assert (seen["image"].shape, seen["image"][0, 0].tolist()) == (shape, pixel)
    assert seen["proprio"].tolist() == [0, 1, 0.5]


def test_dreamer_stacks_cameras_of_different_sizes():
    env = build_agent_env(DreamerEnvConfig(**CAMERAS))
    step = Layout.of(env.observation_space, env.action_space).read(env.reset(seed=0)[0])
    assert step["image"].shape == (64, 64, 4)
    assert step["image"][0, 0].tolist() == [255, 128, 0, 7]
    assert step["vector"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("settings", "image", "numbers"),
    [
        ({"env.frames": "render"}, (64, 64, 3), 0),
        ({"env.image_size": 32, "env.p_shift": 0.1}, (32, 32, 3), 0),
        ({}, None, 4),
    ],
)
def test_dreamer_reads_the_numbers_unless_told_of_frames(settings, image, numbers):
    env = build_agent_env(
        resolve("gym:CartPole-v1", None, [("method", "dreamer"), *settings.items()]).env
    )
    layout = Layout.of(env.observation_space, env.action_space)
    assert (layout.image_shape, layout.vector_width) == (image, numbers)
    assert layout.read(env.reset(seed=0)[0]).keys() == {"image" if image else "vector"}
    assert (protocol(env).get("frames") == "render") == bool(image)


def test_a_rendered_frame_is_that_of_the_current_state():
    env = make_env("gym:Pendulum-v1", image_size=500)
    plain = gym.make("Pendulum-v1", render_mode="rgb_array")
    for each in (env, plain):
        each.reset(seed=3)
        observation = each.step(np.float32([0]))[0]
    assert np.array_equal(env.observation(observation)["image"], plain.render())


def test_the_last_frame_of_an_episode_is_drawn_even_if_nobody_asked():
    env = make_env("gym:Pendulum-v1", max_episode_steps=2)
    moments.reset(env, 0)
    seen = [moments.step(env, [0], look=False) for _ in range(2)]
    assert [("image" in now.observation, now.ended) for now in seen] == [(False,) * 2, (True,) * 2]


def test_two_mujoco_environments_draw_side_by_side_without_a_screen():
    with make_env("gym:Reacher-v5", width=64, height=64) as first:
        alone = first.reset(seed=0)[0]["image"]
        with make_env("gym:Reacher-v5", width=64, height=64) as second:
            assert not np.array_equal(second.reset(seed=1)[0]["image"], alone)
            assert np.array_equal(first.reset(seed=0)[0]["image"], alone)
    assert alone.std() > 10


@pytest.mark.parametrize(("side", "samples"), [(480, 0), (256, 4)])
def test_multisampling_is_dropped_only_where_shrinking_does_its_work(side, samples):
    quick = resolve(
        "gym:Reacher-v5", settings=[("env.kwargs", {"width": side, "height": side})]
    ).env
    frames = []
    for config, expected in [
        (quick, samples),
        (quick.model_copy(update={"fine_render": True}), 4),
    ]:
        with build_env(config) as env:
            frames.append(env.reset(seed=0)[0]["image"].astype(float))
            assert env.unwrapped.model.vis.quality.offsamples == expected
    assert np.abs(frames[0] - frames[1]).mean() < 0.5


def test_coarse_shadows_look_like_fine_ones():
    quick, frames = resolve("gym:Hopper-v5").env, {}
    for config in (quick, quick.model_copy(update={"fine_render": True})):
        with build_env(config) as env:
            frame = env.reset(seed=0)[0]["image"].astype(float)
            frames[env.unwrapped.model.vis.quality.shadowsize] = frame
    assert np.abs(frames[512] - frames[4096]).mean() < 1


def test_several_discrete_choices_become_one():
    env = build_agent_env(DreamerEnvConfig(name="s", entry_point="toy_envs:Switches"))
    env.reset(seed=0)
    taken = [env.step(action)[4]["taken"] for action in range(env.action_space.n)]
    assert taken == [[0, 5], [0, 6], [0, 7], [1, 5], [1, 6], [1, 7]]
