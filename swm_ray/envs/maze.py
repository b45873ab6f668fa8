"""PointMaze: a ball with momentum in D4RL's U-maze. Physics, tasks and success follow DINO-WM's."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from swm_ray.envs.maze_scene import MazeScene
from swm_ray.envs.planar import PlanarEnv

ROOM = (0.3, 3.3)
DIVIDER = (1.3, 2.3)  # its extent along x. Along y it ends at the second number too
MAX_START_SPEED = 5.226
SUCCESS_DISTANCE = 0.5

_START_MARGIN = 0.2
_LEG_STEPS = 5
_LEG_SPEED = 5.8  # that a full push adds over one leg


def is_free(position: NDArray, margin: float = 0.0) -> bool:
    x, y = position
    in_room = all(ROOM[0] + margin <= along <= ROOM[1] - margin for along in (x, y))
    in_divider = DIVIDER[0] - margin < x < DIVIDER[1] + margin and y < DIVIDER[1] + margin
    return in_room and not in_divider


class MazeEnv(PlanarEnv):
    """State and proprioception are the ball's (x, y, vx, vy), with y pointing up.

    An action is a force, and is clipped to its bounds. MuJoCo loads at the first reset.
    """

    title = "Maze"
    palette = {"agent": (77, 153, 77), "walls": (179, 128, 77)}  # noqa: RUF012
    state_names = ("x", "y", "x velocity", "y velocity")
    max_action = 1.0
    proprio_bounds = ([-math.inf] * 4, [math.inf] * 4)
    state_rule = f"[x, y, vx, vy] with x and y within {list(ROOM)} and outside the divider"
    success_rule = f"distance < {SUCCESS_DISTANCE:g}"

    def sample_task(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """A start and a goal that are independent, and both in motion."""
        return self._random_state(rng), self._random_state(rng)

    def goal_distance(self, state: NDArray, goal: NDArray) -> float:
        return math.dist(state[:2], goal[:2])

    def is_success(self, state: NDArray, goal: NDArray) -> bool:
        return self.goal_distance(state, goal) < SUCCESS_DISTANCE

    def close(self) -> None:
        self._current = None
        if scene := vars(self).pop("_scene", None):
            scene.close()

    def _is_possible(self, state: NDArray) -> bool:
        return len(state) == 4 and is_free(state[:2])

    def _random_state(self, rng: np.random.Generator) -> NDArray:
        while not is_free(position := rng.uniform(*ROOM, size=2), _START_MARGIN):
            pass
        return np.concatenate([position, rng.uniform(-MAX_START_SPEED, MAX_START_SPEED, size=2)])

    def _place(self, state: NDArray) -> NDArray:
        self._scene.place(state)
        return state

    def _advance(self, state: NDArray, action: NDArray) -> tuple[NDArray, dict[str, bool]]:
        reached, touched = self._scene.push(action)
        return reached, {"contact": touched}

    def _draw(self, state: NDArray) -> NDArray[np.uint8]:
        return self._scene.frame()

    def _masks(self, state: NDArray) -> dict[str, NDArray[np.bool_]]:
        return self._scene.masks()

    @cached_property
    def _scene(self) -> MazeScene:
        return MazeScene(self.look)


def maze_legs(
    space: Box, state: Callable[[], NDArray], rng: np.random.Generator
) -> Iterator[NDArray]:
    """Noisy pushes that are held for five steps, half of them aimed along the corridor.

    Independent forces cancel out, so they seldom carry the ball round a corner.
    """
    rightward = bool(rng.random() < 0.5)
    while True:
        position, velocity = state()[:2], state()[2:]
        if position[1] < 1.2:
            rightward = bool(position[0] < DIVIDER[0])
        if rng.random() < 0.5:
            way = _next_corner(position, rightward) + rng.normal(0.0, 0.25, size=2) - position
            wanted = rng.uniform(2.0, 5.0) * way / np.hypot(*way)
            push = (wanted - velocity) / _LEG_SPEED
        else:
            push = rng.uniform(space.low, space.high)
        wobble = rng.uniform(0.0, 0.5)
        for _ in range(_LEG_STEPS):
            yield np.clip(push + rng.normal(0.0, wobble, size=2), space.low, space.high)


def _next_corner(position: NDArray, rightward: bool) -> NDArray:
    """Where to head on the way to the end of the U's right arm, or of its left one."""
    near, far = (0.8, 2.8) if rightward else (2.8, 0.8)
    if abs(position[0] - far) < 0.6:
        return np.array([far, 0.5])
    return np.array([near if position[1] < DIVIDER[1] else far, 2.8])
