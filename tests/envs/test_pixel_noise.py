import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from swm_ray.envs.atari import AtariEnv
from swm_ray.envs.pixel_noise import PixelNoise
from swm_ray.errors import InputError

# Every pixel holds its own row and column, so a noisy frame tells where each value came from.
GRID = np.dstack([*np.indices((64, 48)), np.zeros((64, 48))]).astype(np.uint8)


class Still(gym.Env):
    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Dict(
        image=gym.spaces.Box(0, 255, GRID.shape, np.uint8), other=gym.spaces.Discrete(9)
    )

    def reset(self, *, seed=None, options=None):
        return {"image": GRID, "other": 7}, {}

    def step(self, action):
        return {"image": GRID, "other": 7}, 0.0, False, False, {}


def frames(env, seed, steps=40):
    first = env.reset(seed=seed)[0]["image"]
    return np.stack([first, *(env.step(0)[0]["image"] for _ in range(steps))])


@pytest.mark.parametrize("kind", ["neighbour", "colour"])
@pytest.mark.parametrize("p_shift", [0, 0.01, 0.05, 1])
def test_the_share_of_changed_pixels_is_p_shift(kind, p_shift):
    changed = (frames(PixelNoise(Still(), p_shift, kind), seed=0) != GRID).any(-1)
    assert changed.mean() == pytest.approx(p_shift, rel=0.1)


def test_a_pixel_takes_one_of_its_eight_neighbours_even_at_the_border():
    moves = frames(PixelNoise(Still(), 1), seed=0, steps=3)[..., :2].astype(int) - GRID[..., :2]
    assert (np.abs(moves).max(-1) == 1).all()
    assert len(np.unique(moves.reshape(-1, 2), axis=0)) == 8


def test_random_colours_cover_the_whole_range():
    assert len(np.unique(frames(PixelNoise(Still(), 0.05, "colour"), seed=0)[..., 2])) == 256


def test_the_noise_follows_the_seed_and_is_new_in_every_frame_and_episode():
    env = PixelNoise(Still(), 0.05)
    first, second = frames(env, 1), frames(env, None)
    np.testing.assert_array_equal([frames(env, 1), frames(env, None)], [first, second])
    assert (first != second).any()
    assert (first != frames(env, 2)).any()
    assert (first[0] != first[1]).any()
    assert env.step(0)[0]["other"] == 7


@pytest.mark.filterwarnings("ignore:.*(not having a spec|different from the unwrapped)")
def test_it_passes_gymnasiums_checker_and_extends_the_protocol():
    env = PixelNoise(AtariEnv("breakout"), 0.05)
    check_env(env)
    assert env.action_repeat == 4
    assert env.protocol() == env.unwrapped.protocol() | {"p_shift": 0.05, "noise": "neighbour"}


def test_bad_arguments_are_refused():
    for p_shift in (-0.1, 5, float("nan"), "0.1", True):
        with pytest.raises(InputError, match="not a probability"):
            PixelNoise(Still(), p_shift)
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        PixelNoise(Still(), 0.1, "color")
    with pytest.raises(InputError, match=r"needs obs\['image'\]"):
        PixelNoise(gym.make("CartPole-v1"), 0.1)
