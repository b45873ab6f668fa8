"""Environments with the spaces that other people's have."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Echo(gym.Env):
    seen = np.zeros((8, 8, 3), np.uint8)

    def __init__(self, actions=None):
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self.observation_space = spaces.Box(0, 255, self.seen.shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        self.last = action
        return self.seen, 0.0, False, False, {}


class Grid(Echo):
    """As MiniGrid."""

    def __init__(self):
        super().__init__()
        self.seen = dict(
            image=np.arange(147, dtype=np.uint8).reshape(7, 7, 3), direction=1, mission="go"
        )
        grid = spaces.Box(0, 255, (7, 7, 3), np.uint8)
        self.observation_space = spaces.Dict(
            direction=spaces.Discrete(4), image=grid, mission=spaces.Text(9)
        )


class Reach(gym.Env):
    """As Gymnasium-Robotics' tasks."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, dense=False, render_mode=None):
        self.dense, self.render_mode = dense, render_mode
        self.action_space = spaces.Box(-1, 1, (2,))
        widths = dict(observation=3, achieved_goal=2, desired_goal=2)
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-9, 9, (width,), np.float64) for key, width in widths.items()}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(size=2)
        return self.observed(), {}

    def step(self, action):
        self.place = (self.place + action / 10).clip(0, 1)
        return self.observed(), 0.0, False, False, {}

    def observed(self):
        return dict(
            observation=np.arange(1.0, 4), achieved_goal=self.place, desired_goal=np.full(2, 7.0)
        )

    def compute_reward(self, achieved, desired, info):
        distance = np.linalg.norm(achieved - desired)
        return -distance if self.dense else -float(distance > 0.1)

    def render(self):
        return np.full((16, 16, 3), [*self.place * 255, 0], np.uint8)


gym.register("Reach-v0", Reach)
gym.register("Grid-v0", Grid)
