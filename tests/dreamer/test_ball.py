import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from swm_ray import InputError, make_env
from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.ball.analysis import ball, steps_ahead
from swm_ray.dreamer.ball.episodes import BallEpisode, ball_episodes
from swm_ray.dreamer.ball.pixels import pixel_scores
from swm_ray.dreamer.ball.probe import probe, scores
from swm_ray.dreamer.env import wrap_env
from swm_ray.dreamer.rssm import State
from swm_ray.dreamer.settings import DreamerEnvConfig
from swm_ray.envs.catch import CatchEnv
from swm_ray.envs.layout import Layout
from swm_ray.evaluation.statistics import over_episodes
from swm_ray.storage.finding import Finding, UnavailableError
from tests.toy_dreamer import tiny_dreamer


def layout_of(env):
    return Layout.of(env.observation_space, env.action_space)


def agent_for(env, settings=None):
    layout = layout_of(env)
    return DreamerAgent(tiny_dreamer(settings, layout.image_shape), layout)


def values(numbers):
    return {name: part["value"] for name, part in numbers.items() if name != "recovered_by_step"}


class Camera(nn.Module):
    """A world model of 8 x 8 Catch whose state is the frame, or the rows of it that it `keeps`."""

    def __init__(self, keeps=slice(None), falls=1):
        super().__init__()
        self.start, self.falls, self.keeps = torch.zeros(1), falls, torch.zeros(8, 1)
        self.keeps[keeps] = 1

    rssm = decoder = property(lambda self: self)

    def encoder(self, observations):
        return (observations.image[..., 0] / 255 * self.keeps).flatten(-2)

    def observe(self, embeddings, *_):
        return State(embeddings, embeddings[..., :0]), None

    def imagine(self, state, *_):
        moved = state.recurrent.clone()
        moved[:, 56:] = 0
        return State(moved.roll(8 * self.falls, dims=1), state.latent)

    def image(self, features):
        return features.reshape(-1, 8, 8, 1).expand(-1, -1, -1, 3)


def planted(world, steps=120):
    env = make_env("catch", image_size=8)
    agent = agent_for(env)
    agent.model.world = world
    return ball(agent, env, steps, seed=0)


def test_a_model_that_holds_the_ball_is_found_out_and_its_controls_are_at_chance():
    numbers, arrays = planted(Camera(), 800)
    assert numbers["ball_pixels"] == 1
    assert numbers["probe"]["latent"]["r2_x"]["low"] > 0.8  # the last row mixes ball and paddle
    assert numbers["probe"]["latent"]["r2_y"]["low"] > 0.99
    assert numbers["probe"]["gain_over"]["erased"]["low"] > 2
    for control in ("erased", "untrained", "shuffled", "mean"):
        assert numbers["probe"][control]["r2_x"]["value"] == pytest.approx(0, abs=0.15)
    for part in (numbers["reconstructed"], numbers["imagined"]):
        assert part["recovered"] == {"value": 1, "low": 1, "high": 1}
        assert part["recovered_shuffled"]["value"] < 0.1
    assert numbers["reconstructed"]["other"]["value"] == 0
    assert list(numbers["imagined"]["recovered_by_step"]) == list("12345")
    true, seen, dreamt = arrays["strip"]
    assert np.array_equal(true, seen)
    assert np.array_equal(true[:, :7], dreamt[:, :7])


def test_a_model_that_sees_the_paddle_alone_scores_as_a_frame_without_the_ball():
    numbers = planted(Camera(keeps=slice(7, 8)), 240).numbers
    assert numbers["probe"]["latent"]["r2_x"]["value"] < 0.1
    assert numbers["imagined"]["recovered"]["high"] == 0
    assert numbers["reconstructed"]["recovered"]["value"] == pytest.approx(1 / 9, abs=0.02)


def test_a_rollout_sees_no_frames():
    numbers = planted(Camera(falls=0)).numbers
    assert numbers["reconstructed"]["recovered"]["value"] == 1
    assert numbers["imagined"]["recovered"]["value"] == 0


def test_rollouts_count_where_the_ball_shows_then_and_at_their_start():
    shown = np.ones(16, bool)
    shown[[4, 7]] = False
    assert steps_ahead(shown).tolist() == [0, 0, 0, 1, 0, 3, 4, 0, 0, 0, 0, 0, 0, 1, 2, 3]


def test_the_probe_finds_planted_noise_and_falls_to_chance_on_shuffled_labels():
    rng = np.random.default_rng(0)
    centres, episodes = rng.normal(30, 10, (3000, 2)), np.arange(3000) // 50
    # x is held exactly, and y under noise of its own variance, which leaves half of that.
    state = np.c_[centres + rng.normal(size=(3000, 2)) * [0, 10], rng.normal(size=(3000, 8))]
    numbers, arrays = probe({"latent": state @ rng.normal(size=(10, 20))}, centres, episodes, 0)
    found = values(numbers["latent"])
    assert (found["r2_x"], found["r2_y"], found["r2"]) == pytest.approx((1, 0.5, 0.75), abs=0.05)
    assert found["error_y"] == pytest.approx(10 / np.sqrt(np.pi), rel=0.08)
    assert arrays["probed"][:, 0] == pytest.approx(arrays["true"][:, 0], abs=0.2)
    for control in ("shuffled", "mean"):
        assert numbers[control]["r2"]["value"] == pytest.approx(0, abs=0.05)
        assert numbers[control]["error"]["value"] == pytest.approx(12.53, rel=0.06)


def test_a_state_that_only_names_the_episode_earns_nothing():
    rng, episodes = np.random.default_rng(0), np.arange(1200) // 20
    state, centres = rng.normal(size=(60, 100))[episodes], rng.normal(size=(60, 2))[episodes]
    numbers, _ = probe({"latent": state}, centres, episodes, 0)
    assert numbers["latent"]["r2"]["value"] < 0.1


def test_probe_scores_by_hand_with_a_ball_that_keeps_its_row():
    truth = np.array([[0.0, 1], [10, 1], [0, 1], [10, 1]])
    found = values(scores(truth + np.array([3, 4]), truth, np.array([0, 0, 1, 1]), 0))
    expected = {"error": 5, "error_x": 3, "error_y": 4, "r2": 0, "r2_x": 16 / 25, "r2_y": 0}
    assert found == pytest.approx(expected)


def test_pixel_errors_by_hand():
    without = np.full((100, 10, 10, 3), 51, np.uint8)
    clean, drawn = without.copy(), without + 51
    places = (np.arange(100), *np.divmod(np.arange(100), 10))
    clean[places], drawn[places] = 255, 153
    episode = BallEpisode({}, clean, without, np.zeros((100, 2)))
    found = values(pixel_scores([episode], [drawn], [episode.shown], 0))
    expected = {"ball": 0.4**2, "other": 0.2**2, "without_ball": 0.8**2, "recovered": 0.75}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["shuffled"] == pytest.approx(0.6**2, abs=0.01)


def test_an_interval_is_as_wide_as_the_episodes_make_it():
    means = np.random.default_rng(0).normal(size=100)
    found = over_episodes(np.divide, 50 * means, np.full(100, 50), seed=0)
    assert found["value"] == pytest.approx(means.mean())
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * means.std() / 10, rel=0.1)


def test_two_agents_meet_the_same_episodes_and_one_agent_the_same_numbers(tmp_path):
    env = make_env("catch", ball=1, distractors=3, p_shift=0.05)
    agents = [agent_for(env, {"atc.enabled": enabled}) for enabled in (True, True, False)]
    nn.init.normal_(agents[2].model.world.rssm.from_embedding)
    before = torch.get_rng_state()
    first, again, other = (ball(agent, env, 64, seed=3) for agent in agents)
    assert torch.equal(before, torch.get_rng_state())
    assert first.numbers == again.numbers == json.loads(json.dumps(first.numbers, allow_nan=False))
    assert first.numbers["probe"]["latent"] != other.numbers["probe"]["latent"]
    assert first.numbers["probe"]["untrained"] == other.numbers["probe"]["untrained"]
    assert np.array_equal(first.arrays["true"], other.arrays["true"])
    assert np.array_equal(first.arrays["strip"][0], other.arrays["strip"][0])
    first.save(tmp_path / "ball")
    strip = Finding.read(tmp_path / "ball").arrays["strip"]
    assert (strip.shape, strip.dtype) == ((3, 8, 16, 16, 3), np.uint8)


def test_noise_is_no_part_of_the_ball_and_leaves_no_copy_of_an_erased_one():
    env = make_env("catch", p_shift=0.5)
    for episode in ball_episodes(env, layout_of(env), 80, seed=0):
        assert (episode.steps["image"] != episode.clean).any()
        assert (episode.pixels[:7].sum(axis=(1, 2)) == 4).all()
        assert not episode.erased()["image"][:, :13].any()


@pytest.mark.parametrize("size", [16, 64])
def test_a_users_ball_is_resized_with_the_frames(size):
    config = DreamerEnvConfig(name="own", image_size=size)
    env = wrap_env(answering(lambda ball: (list(ball.centre), ball.without), size=32), config, 1)
    episode = next(ball_episodes(env, layout_of(env), 7, seed=0))
    for pixels, centre in zip(episode.pixels, episode.centres, strict=True):
        assert pixels.sum() == (size // 8) ** 2
        assert np.argwhere(pixels).mean(axis=0)[::-1] + 0.5 == pytest.approx(centre)


def test_breakout_plays_long_enough_for_a_smoke_run():
    env = make_env("atari/breakout", image_size=32)
    layout = layout_of(env)
    episodes = list(ball_episodes(env, layout, 192, seed=0))
    assert [len(episode.clean) for episode in episodes] == [16] * 12
    assert sum(episode.shown.sum() for episode in episodes) > 96


def answering(change, **arguments):
    env = gym.Wrapper(CatchEnv(**arguments))
    env.find_ball = lambda: change(env.unwrapped.find_ball())
    return env


@pytest.mark.parametrize(
    ("make", "steps", "reason"),
    [
        (lambda: make_env("atari/pong"), 200, "tells of no ball"),
        (lambda: answering(lambda ball: None), 200, "shows in 0 of 200 frames"),
        (lambda: make_env("catch"), 30, "play more steps"),
        (lambda: make_env("catch", grid=2), 200, "after their first 3 frames"),
    ],
)
def test_without_enough_of_a_ball_the_analysis_is_unavailable(make, steps, reason):
    env = make()
    with pytest.raises(UnavailableError, match=reason):
        ball(agent_for(env), env, steps, seed=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ball: ball.centre, "must return None or"),
        (lambda ball: ball._replace(centre=(np.nan, 1)), "Return None if there is no ball"),
        (lambda ball: ball._replace(without=ball.without / 255), "float64 frame"),
        (lambda ball: ball._replace(without=ball.without[..., 0]), r"shape \[16, 16, 1\]"),
        (lambda ball: ball._replace(without=ball.without + 1), "differs from the agent's"),
        (lambda ball: ball._replace(action=3), "no discrete action"),
    ],
)
def test_a_wrong_answer_is_refused_with_its_cause(change, cause):
    env = answering(change)
    with pytest.raises(InputError, match=cause):
        next(ball_episodes(env, layout_of(env), 8, seed=0))
