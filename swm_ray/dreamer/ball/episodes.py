"""Episodes that show a ball, with the truth about it. No agent has a say in them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from swm_ray.cameras import resized
from swm_ray.envs.ball import Ball
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import hook
from swm_ray.envs.stream import take_step
from swm_ray.errors import InputError
from swm_ray.seeds import derive_seed
from swm_ray.storage.finding import UnavailableError

# Long episodes are cut short, so that there are enough to split and to resample.
_EPISODES, _SHORTEST_CUT = 36, 16


class BallEpisode(NamedTuple):
    steps: dict[str, NDArray]  # [T, ...], as the agent takes them in
    clean: NDArray[np.uint8]  # [T, H, W, C]: the frames before any pixel noise
    without: NDArray[np.uint8]  # the same, drawn without the ball
    centres: NDArray[np.float64]  # [T, 2]: x and y in pixels. They mean nothing unless `shown`

    @property
    def pixels(self) -> NDArray[np.bool_]:
        """Those that the ball changes: [T, H, W]."""
        return np.any(self.clean != self.without, axis=-1)

    @property
    def shown(self) -> NDArray[np.bool_]:
        return np.any(self.clean != self.without, axis=(1, 2, 3))

    def erased(self) -> dict[str, NDArray]:
        """The same steps with no ball in sight, not even where noise copied it to a neighbour."""
        near = binary_dilation(self.pixels, np.ones((1, 3, 3), bool))
        return self.steps | {"image": np.where(near[..., None], self.without, self.steps["image"])}


def ball_episodes(env: Env, layout: Layout, steps: int, seed: int) -> Iterator[BallEpisode]:
    """`steps` frames of random play, but for the actions that `find_ball()` asks for."""
    if not callable(hook(env, "find_ball")):
        raise UnavailableError(
            "the environment tells of no ball. Breakout and catch do, and so does an "
            "environment of your own that has find_ball()"
        )
    if layout.image_shape is None:
        raise UnavailableError("the agent sees no frames, so it has no ball to draw")
    rng = np.random.default_rng(derive_seed(seed, "ball", "actions"))
    start: int | None = derive_seed(seed, "ball", "episodes") % 2**31
    longest = max(_SHORTEST_CUT, math.ceil(steps / _EPISODES))
    while steps > 0:
        episode = _play(env, layout, min(longest, steps), start, rng)
        steps, start = steps - len(episode.clean), None
        yield episode


def _play(
    env: Env, layout: Layout, longest: int, seed: int | None, rng: np.random.Generator
) -> BallEpisode:
    with in_time():
        observation, reward, terminal, truncated = env.reset(seed=seed)[0], 0.0, False, False
    action = np.zeros(layout.action_width, np.float32)
    steps: list[dict[str, Any]] = []
    truths = []
    while True:
        facts = {"reward": np.float32(reward), "first": not steps, "terminal": bool(terminal)}
        steps.append(layout.read(observation) | facts | {"action": action})
        clean = layout.read(hook(env, "undisturbed") or observation)["image"]
        ball = _found(hook(env, "find_ball")(), clean, layout)
        truths.append((clean, ball.without, ball.centre))
        if terminal or truncated or len(steps) == longest:
            stacked = {name: np.stack([step[name] for step in steps]) for name in steps[0]}
            frames, *rest = map(np.stack, zip(*truths, strict=True))
            noisy = not np.array_equal(frames, stacked["image"])  # if not, one copy will do
            return BallEpisode(stacked, frames if noisy else stacked["image"], *rest)
        if ball.action is None:
            action = layout.random_action(rng)
        else:
            action = np.equal(layout.choices or [], ball.action).astype(np.float32)
        observation, reward, terminal, truncated = take_step(env, layout.env_action(action))


def _found(answer: Any, clean: NDArray[np.uint8], layout: Layout) -> Ball:
    """The hook's answer, checked and brought to the size of the agent's frames."""
    if answer is None:
        return Ball((0.0, 0.0), clean)
    try:
        ball = Ball(*answer)
        (x, y), without = map(float, ball.centre), np.atleast_3d(ball.without)
    except (TypeError, ValueError):
        raise InputError("find_ball() must return None or ((x, y), frame)") from None
    if not np.isfinite([x, y]).all():
        raise InputError(f"find_ball() gave the centre ({x}, {y}). Return None if there is no ball")
    if without.dtype != np.uint8 or without.shape[2:] != clean.shape[2:] or not without.size:
        raise InputError(
            f"find_ball() gave a {without.dtype} frame of shape {list(without.shape)}. "
            f"Give uint8 [height, width, {clean.shape[2]}]"
        )
    if ball.action is not None and ball.action not in (layout.choices or []):
        raise InputError(f"find_ball() gave {ball.action!r}, which is no discrete action here")
    height, width, _ = clean.shape
    centre = x * width / without.shape[1], y * height / without.shape[0]
    without = resized(without, (height, width)).copy()
    if np.any(without != clean, axis=-1).mean() > 1 / 2:
        raise InputError(
            "find_ball() gave a frame that differs from the agent's in most pixels. "
            "Draw the same view, and leave out the ball alone"
        )
    return Ball(centre, without, ball.action)
