"""Catch: a ball falls onto a paddle. It is the learning check that a CPU can afford."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.arguments import count, switch
from swm_ray.envs.ball import Ball

_WHITE = (255, 255, 255)
_CLUTTER = np.array([(200, 60, 60), (60, 200, 60), (60, 60, 200), (200, 200, 60)], np.uint8)


class CatchEnv(gym.Env[dict[str, NDArray], Any]):
    """The ball drops a row every `pace` steps. The last step pays +1 for a catch, else -1.

    Actions are left, stay and right. With `continuous`, one number chooses among them by the
    third of [-1, 1] that it lies in. Distractors are coloured cells that drift, and do nothing.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        grid: int = 8,
        size: int = 16,
        paddle: int = 1,
        ball: int | None = None,
        distractors: int = 0,
        continuous: bool = False,
        render_mode: str | None = "rgb_array",
        pace: int = 1,
    ) -> None:
        self.grid = grid = count("grid", grid, 256, least=2)
        size = count("size", size, 1024, least=grid)
        if size % grid:
            raise ValueError(f"size ({size}) must be a multiple of grid ({grid})")
        self.cell = size // grid
        self.ball = self.cell if ball is None else count("ball", ball, self.cell)
        self.paddle = count("paddle", paddle, grid - 1)
        self.distractors = count("distractors", distractors, grid * grid, least=0)
        self.pace = count("pace", pace, 100)
        self.continuous, self.render_mode = switch("continuous", continuous), render_mode
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(3)
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 255, (size, size, 3), np.uint8)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        self._steps, self._row, self._column = 0, 0, int(rng.integers(self.grid))
        self._left = int(rng.integers(self.grid - self.paddle + 1))
        self._clutter = rng.integers(self.grid, size=(self.distractors, 2))
        self._drift = rng.choice([-1, 1], size=(self.distractors, 2))
        return self._observe()

    def step(self, action: Any) -> tuple[dict[str, NDArray], float, bool, bool, dict[str, Any]]:
        if self.continuous:
            move = int(action[0] > 1 / 3) - int(action[0] < -1 / 3)
        elif self.action_space.contains(action):
            move = int(action) - 1
        else:
            raise ValueError(f"Catch's action must be 0, 1 or 2, not {action!r}")
        self._left = min(max(self._left + move, 0), self.grid - self.paddle)
        self._steps += 1
        self._row = self._steps // self.pace
        self._clutter = (self._clutter + self._drift) % self.grid
        landed = self._row >= self.grid - 1
        caught = self._left <= self._column < self._left + self.paddle
        observation, info = self._observe()
        return observation, (1.0 if caught else -1.0) if landed else 0.0, landed, False, info

    def render(self) -> Any:
        image, (top, left) = self._without_ball(), self._corner()
        image[top : top + self.ball, left : left + self.ball] = _WHITE
        return image

    def find_ball(self) -> Ball:
        top, left = self._corner()
        return Ball((left + self.ball / 2, top + self.ball / 2), self._without_ball())

    def _without_ball(self) -> NDArray[np.uint8]:
        cells = np.zeros((self.grid, self.grid, 3), np.uint8)
        cells[tuple(self._clutter.T)] = _CLUTTER[np.arange(self.distractors) % len(_CLUTTER)]
        cells[-1, self._left : self._left + self.paddle] = _WHITE
        return cells.repeat(self.cell, axis=0).repeat(self.cell, axis=1)

    def _corner(self) -> tuple[int, int]:
        margin = (self.cell - self.ball) // 2
        return self._row * self.cell + margin, self._column * self.cell + margin

    def _observe(self) -> tuple[dict[str, NDArray], dict[str, Any]]:
        return {"image": self.render()}, {"state": np.array([self._column, self._row, self._left])}
