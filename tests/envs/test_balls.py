import numpy as np
import pytest

from swm_ray import make_env
from swm_ray.envs import breakout
from swm_ray.envs.atari import AtariEnv
from swm_ray.envs.loading import hook

NOOP, FIRE = 0, 1
OPEN_FIELD = np.s_[94:189, 8:152]  # below the bricks, above the paddle and between the walls


def rally(env, steps):
    rng = np.random.default_rng(0)
    image = env.reset(seed=0)[0]["image"]
    for _ in range(steps):
        ball = env.find_ball()
        yield image, ball
        image = env.step(ball.action if ball and ball.action is not None else rng.integers(4))[0]
        image = image["image"]


def middle(weights):
    rows, columns = np.indices(weights.shape) + 0.5
    return np.array([np.average(part, weights=weights) for part in (columns, rows)])


def test_breakouts_ram_gives_the_ball_that_the_screen_shows():
    env, checked = AtariEnv("breakout", action_repeat=1), 0
    for _ in rally(env, 250):
        screen, ram = env.ale.getScreenRGB(), env.ale.getRAM()
        erased = breakout.without_ball(screen, ram)
        assert not erased[OPEN_FIELD].any()
        rows, columns = np.nonzero(screen[OPEN_FIELD].any(axis=2))
        if len(rows) == 8:
            assert breakout.corner(ram) == (columns.min() + 8, rows.min() + 94)
            assert (erased != screen).any(axis=2).sum() == 8
            checked += 1
    assert checked > 170


@pytest.mark.parametrize(("column", "row"), [(80, 40), (20, 49), (7, 120), (150, 120), (30, 190)])
def test_erasing_the_ball_gives_the_screen_that_the_console_draws_without_one(column, row):
    env = AtariEnv("breakout")
    env.reset(seed=0)
    for action in (FIRE, NOOP, NOOP):
        env.step(action)
    state, screens = env.ale.cloneState(), []
    for height in (0, row - 9):
        env.ale.restoreState(state)
        env.ale.setRAM(99, column + 49)
        env.ale.setRAM(101, height)
        env.ale.act(NOOP)
        screens.append(env.ale.getScreenRGB())
    assert (screens[0] != screens[1]).any()
    assert np.array_equal(breakout.without_ball(screens[1], env.ale.getRAM()), screens[0])


@pytest.mark.parametrize(("size", "repeat"), [(64, 4), (96, 3)])
def test_breakouts_ball_lies_where_the_pooled_and_resized_frame_shows_it(size, repeat):
    env, centres = AtariEnv("breakout", size, repeat), []
    rows, columns = slice(size * 98 // 210, size * 186 // 210), slice(size // 16, -size // 16)
    for image, ball in rally(env, 300):
        assert not (ball.without if ball else image)[rows, columns].any()
        if (
            ball
            and 104 < ball.centre[1] * 210 / size < 178
            and 16 < ball.centre[0] * 160 / size < 144
        ):
            lit = np.zeros((size, size))
            lit[rows, columns] = image[rows, columns, 0]
            assert middle(lit) == pytest.approx(ball.centre, abs=0.4)
            assert np.array_equal((image != ball.without).any(axis=2), lit > 0)
        centres += [ball.centre] if ball else []
    assert len(centres) > 270
    field = np.array([(8, 152), (93, 189)]) / [[160], [210]] * size
    assert (np.histogram2d(*np.transpose(centres), bins=3, range=field)[0] > 0).all()


def test_there_is_no_ball_before_the_serve_after_a_miss_or_in_another_game():
    env = AtariEnv("breakout")
    env.reset(seed=0)
    assert env.find_ball() is None
    env.step(FIRE)
    while env.step(2)[4]["lives"] == 5:
        pass
    assert env.find_ball() is None
    assert hook(AtariEnv("pong"), "find_ball") is None


@pytest.mark.parametrize("side", [1, 2, 3, 4])
def test_catchs_ball_is_all_that_its_two_frames_differ_in(side):
    env = make_env("catch", image_size=32, ball=side, distractors=20)
    image = env.reset(seed=side)[0]["image"]
    for _ in range(7):
        ball = env.find_ball()
        pixels = (image != ball.without).any(axis=2)
        assert pixels.sum() == side**2
        assert middle(pixels) == pytest.approx(ball.centre)
        image = env.step(1)[0]["image"]


@pytest.mark.parametrize("name", ["catch", "atari/breakout"])
def test_asking_for_the_ball_changes_nothing(name):
    env = make_env(name, p_shift=0.1)

    def frames(ask):
        env.reset(seed=0)
        return [(ask(), env.step(FIRE)[0]["image"])[1] for _ in range(7)]

    assert np.array_equal(frames(hook(env, "find_ball")), frames(lambda: None))
