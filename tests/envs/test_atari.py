import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from swm_ray.envs import atari
from swm_ray.envs.atari import AtariEnv
from swm_ray.envs.atari100k import GAMES, human_normalised
from swm_ray.errors import InputError

NOOP, FIRE = 0, 1


@pytest.fixture(scope="module")
def breakout():
    return AtariEnv("breakout")


def play(env, actions):
    return np.stack([env.step(action)[0]["image"] for action in actions])


@pytest.mark.parametrize("game", GAMES)
def test_every_game_resets_and_steps(game):
    env = AtariEnv(game)
    assert env.action_space == gym.spaces.Discrete(GAMES[game].actions)
    assert env.reset()[0] in env.observation_space
    frames = play(env, range(env.action_space.n))
    assert frames.shape[1:] == (64, 64, 3)
    assert frames.std() > 0


def test_scores_are_normalised_between_random_and_human():
    assert len(GAMES) == 26
    assert human_normalised("pong", -20.7) == 0
    assert human_normalised("UpNDown", 11693.2) == 1
    assert human_normalised("breakout", 52) == pytest.approx(1.7465, abs=1e-4)
    with pytest.raises(InputError, match="unknown Atari100k game 'tetris'"):
        human_normalised("tetris", 1)


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_gymnasiums_checker_passes(breakout):
    check_env(breakout)


def test_actions_never_stick(monkeypatch):
    monkeypatch.setattr(atari, "MAX_NOOPS", 0)
    env = AtariEnv("breakout", action_repeat=1)
    actions = np.random.default_rng(0).integers(4, size=200)
    plays = []
    for seed in (1, 2):  # sticky actions would follow the emulator's seed
        env.reset(seed=seed)
        plays.append(play(env, actions))
    np.testing.assert_array_equal(*plays)
    assert json.loads(json.dumps(env.protocol()))["sticky"] == 0


def test_a_seed_repeats_an_episode_whatever_came_before():
    env = AtariEnv("ms_pacman")
    actions = np.random.default_rng(0).integers(9, size=120)
    plays = []
    for _ in range(2):
        env.reset(seed=3)
        plays.append(play(env, actions))
    np.testing.assert_array_equal(*plays)


def test_an_episode_starts_after_0_to_29_idle_frames(breakout):
    breakout.reset(seed=0)
    counts = set()
    for _ in range(120):
        noops = breakout.reset()[1]["noops"]
        assert breakout.ale.getEpisodeFrameNumber() == noops
        counts.add(noops)
    assert (min(counts), max(counts)) == (0, 29)


def test_a_step_is_four_frames_with_raw_rewards_and_the_last_two_pooled():
    env = AtariEnv("asterix")
    env.reset(seed=0)
    ale, rewards, flickers = env.ale, [], 0
    # Area averaging, worked out apart from OpenCV: repeat to a common multiple, then take means.
    rows, columns = (np.eye(n).repeat(64, 0).reshape(64, n, n).mean(1) for n in (210, 160))
    for action in np.random.default_rng(0).integers(9, size=120):
        before = ale.cloneState(include_rng=True)
        observation, reward, *_ = env.step(action)
        after = ale.getEpisodeFrameNumber()
        ale.restoreState(before)
        frames = [(ale.act(ale.getMinimalActionSet()[action]), ale.getScreenRGB()) for _ in "1234"]
        pooled = np.maximum(frames[2][1], frames[3][1])
        expected = (rows @ pooled.transpose(2, 0, 1) @ columns.T).transpose(1, 2, 0)
        assert ale.getEpisodeFrameNumber() == after
        assert reward == sum(points for points, _ in frames)
        assert np.abs(observation["image"] - expected).max() <= 1
        rewards.append(reward)
        flickers += (pooled != frames[3][1]).any()
    assert max(rewards) >= 50
    assert flickers > 50


def test_nothing_fires_and_only_the_last_life_ends_the_episode(breakout):
    breakout.reset(seed=0)
    assert [breakout.step(NOOP)[4]["lives"] for _ in range(100)] == [5] * 100
    lives, terminated, truncated = [], False, False
    while not (terminated or truncated):
        *_, terminated, truncated, info = breakout.step(FIRE)
        lives.append(info["lives"])
    assert set(lives) == {0, 1, 2, 3, 4, 5}
    assert (terminated, truncated) == (True, False)
    with pytest.raises(gym.error.ResetNeeded):
        breakout.step(NOOP)


def test_the_frame_cap_truncates_every_episode(breakout, monkeypatch):
    assert breakout.protocol()["max_frames"] == 108_000
    monkeypatch.setattr(atari, "MAX_FRAMES", 10)
    for _ in range(3):
        noops = breakout.reset()[1]["noops"]
        steps = [breakout.step(NOOP) for _ in range(3)]
        assert [step[2:4] for step in steps] == [(False, False), (False, False), (False, True)]
        assert [step[4]["frames"] for step in steps] == [4, 8, 10]
        assert breakout.ale.getEpisodeFrameNumber() == noops + 10


@pytest.mark.parametrize("action", [-1, 4, 0.5])
def test_an_action_outside_the_set_is_refused(breakout, action):
    breakout.reset()
    with pytest.raises(InputError, match="from 0 to 3"):
        breakout.step(action)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(game="breakot"), "Did you mean 'breakout'"),
        (dict(game="combat"), "no one-player mode"),
        (dict(game="pong", size=0), "size: 0"),
        (dict(game="pong", action_repeat=True), "action_repeat: True"),
        (dict(game="pong", render_mode="human"), "unknown render_mode 'human'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        AtariEnv(**arguments)
