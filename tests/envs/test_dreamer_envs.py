"""Catch, and how any environment becomes an agent's stream of steps."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.utils.env_checker import check_env
from PIL import Image

from swm_ray import InputError, make_env
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.env import build_agent_env
from swm_ray.dreamer.settings import DreamerEnvConfig
from swm_ray.envs.atari100k import GAMES
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import protocol
from swm_ray.envs.sources import find_sources
from swm_ray.envs.stream import Stream


def mean_return(env, policy):
    totals = []
    for seed in range(600):
        (_, info), done = env.reset(seed=seed), False
        while not done:
            _, reward, done, _, info = env.step(policy(info["state"]))
        totals.append(reward)
    return np.mean(totals)


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("continuous", [False, True])
def test_catch_can_be_won_and_random_play_wins_one_in_eight(continuous):
    env = make_env("catch", continuous=continuous)
    check_env(env)
    env.action_space.seed(0)
    assert mean_return(env, lambda _: env.action_space.sample()) == pytest.approx(-0.75, abs=0.08)

    def chase(state):
        move = np.sign(state[0] - state[2])
        return np.float32([move]) if continuous else move + 1

    assert mean_return(env, chase) == 1


def test_catch_draws_a_small_ball_among_moving_distractors():
    env = make_env("catch", grid=16, image_size=64, ball=1, paddle=2, distractors=5)
    before, after = env.reset(seed=0)[0]["image"], env.step(1)[0]["image"]
    assert (before.min(axis=2) == 255).sum() == 1 + 2 * 4 * 4
    coloured = [frame.min(axis=2) == 60 for frame in (before, after)]
    assert coloured[0].any()
    assert (coloured[0] != coloured[1]).any()


def test_a_slower_ball_lengthens_the_episode_and_not_the_paddles_moves():
    env = make_env("catch", pace=4)
    left = env.reset(seed=0)[1]["state"][2]
    steps = [env.step(0) for _ in range(28)]
    assert [step[2] for step in steps] == [False] * 27 + [True]
    assert [step[4]["state"][1] for step in steps[:8]] == [0, 0, 0, 1, 1, 1, 1, 2]
    assert steps[0][4]["state"][2] == left - 1


def test_action_repeat_holds_over_episodes_and_a_time_out_is_not_terminal():
    env = build_agent_env(
        DreamerEnvConfig(name="c", entry_point="toy_envs:Counting", action_repeat=4)
    )
    stream = Stream(env, Layout.of(env.observation_space, env.action_space), 0)
    ended = [stream.step(np.float32([0, 1])) for _ in range(9)]
    steps = stream.drain()
    assert ended == [None, None, (10, 3)] * 3
    assert steps["vector"][:-1, 0].tolist() == [0, 4, 8, 10] * 3
    assert steps["reward"][:-1].tolist() == [0, 4, 4, 2] * 3
    assert steps["action"][:-1, 1].tolist() == [0, 1, 1, 1] * 3
    assert steps["first"][:-1].tolist() == [True, False, False, False] * 3
    assert not steps["terminal"].any()


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (Box(0, 255, (84, 84), np.uint8), (84, 84, 1)),
        (Box(-1, 1, (96, 128, 3)), (96, 128, 3)),
        (Box(0, 1, (3, 20, 30)), (20, 30, 3)),
    ],
)
def test_grey_float_and_channel_first_pixels_become_uint8_images(space, shape):
    layout = Layout.of(space, Discrete(2))
    assert layout.image_shape == shape
    low, high = (layout.read(bound)["image"] for bound in (space.low, space.high))
    assert (low.dtype, low.max(), high.min()) == (np.uint8, 0, 255)


def test_a_table_of_numbers_is_no_image():
    layout = Layout.of(Box(-1000, 1000, (10, 8)), Discrete(2))
    assert layout.read(np.full((10, 8), 0.25))["vector"].tolist() == [0.25] * 80


@pytest.mark.parametrize(
    ("space", "value", "cause"),
    [
        (Box(0, 255, (8, 8, 3), np.uint8), np.full((8, 8, 3), 0.5), "whole numbers"),
        (Box(0, 1, (8, 8, 3)), np.full((8, 8, 3), 200), "outside"),
        (Discrete(3), 3, "outside"),
    ],
)
def test_values_on_another_scale_are_refused(space, value, cause):
    with pytest.raises(InputError, match=cause):
        Layout.of(space, Discrete(2)).read(value)


def test_nested_observations_and_lopsided_actions_survive_storage():
    space = Dict(a=Tuple([Discrete(3, start=1), Box(0, 1, (2,))]), b=Box(0, 1, (8, 8, 1)))
    layout = Layout.from_json(
        Layout.of(space, Box(np.float32([0, -4]), np.float32([1, 0]))).to_json()
    )
    step = layout.read({"a": (2, [0.5, 0.25]), "b": np.ones((8, 8, 1))})
    assert step["vector"].tolist() == [0, 1, 0, 0.5, 0.25]
    assert layout.env_action(np.float32([1, -0.5])).tolist() == [1, -3]
    with pytest.raises(InputError, match=r"lacks obs\['b'\]"):
        layout.read({"a": (2, [0.5, 0.25])})


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        (Box(-np.inf, np.inf, (16, 16, 3)), Discrete(2), "at most 255 apart"),
        (Box(0, 1, (16, 16, 7)), Discrete(2), "1 to 4 channels"),
        (Dict(a=Box(0, 1, (8, 8, 3)), b=Box(0, 1, (9, 9, 3))), Discrete(2), "one size"),
        (Dict(note=gym.spaces.Text(5)), Discrete(2), r"obs\['note'\] is a Text"),
        (Box(0, 1, (2,)), Box(0, 5, (2,), np.int64), "of floats"),
        (Box(0, 1, (2,)), Box(-np.inf, np.inf, (2,)), "bounded Box actions"),
    ],
)
def test_other_spaces_are_refused_by_name(observations, actions, cause):
    with pytest.raises(InputError, match=cause):
        Layout.of(observations, actions)


def test_cards_pass_their_settings_and_the_split_to_the_environment():
    settings = {"env.difficulty": "HARD", "env.p_shift": 0.05, "env.image_size": 32}
    config = resolve("Distracting/Cheetah-Run", settings=settings.items())
    assert (config.method, config.env.name) == ("dreamer", "distracting/cheetah_run")
    with find_method("dreamer").make_env(config, "eval") as env:
        assert env.reset(seed=0)[0]["image"].shape == (32, 32, 3)
        expected = {
            "difficulty": "hard",
            "split": "eval",
            "backgrounds": "generated",
            "p_shift": 0.05,
        }
        assert protocol(env).items() >= expected.items()
    with make_env("distracting/cheetah_run", split="train") as env:
        assert protocol(env)["split"] == "train"


def test_every_benchmark_game_has_one_name_and_cannot_be_swapped():
    for game in GAMES:
        assert resolve(f"atari/{game.replace('_', '').title()}").env.name == f"atari/{game}"
    with pytest.raises(InputError, match="contradicts 'atari/breakout'"):
        resolve("atari/breakout", settings=[("env.kwargs.game", "pong")])


def test_a_new_clip_changes_the_fingerprint_and_the_folder_is_kept_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = resolve("distracting/cheetah_run", settings=[("env.backgrounds", ".")])
    assert config.env.backgrounds == str(tmp_path)
    digests = set()
    for name in "abcd":
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name / "0.png")
        digests |= {str(find_sources(config))} if name > "b" else set()
    assert len(digests) == 2


def test_a_time_limit_truncates():
    env = make_env("catch", time_limit=2)
    env.reset(seed=0)
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False), (False, True)]
