"""Environments of the kind that users write, and some that misbehave."""

import os
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

from swm_ray.envs.wall import WallEnv


class Slider(gym.Env):
    """A dot on a line, with lopsided actions. It works in place, and may end early."""

    def __init__(self, tolerance=0.05, ends_after=None):
        self.action_space = gym.spaces.Box(np.float32([-0.02]), np.float32([0.1]))
        self.observation_space = gym.spaces.Dict(image=gym.spaces.Box(0, 255, (8, 32, 3), np.uint8))
        self.tolerance, self.ends_after = tolerance, ends_after
        self.canvas = np.zeros((8, 32, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.asarray((options or {}).get("state", self.np_random.uniform(size=1)))
        self.left = self.ends_after and self.np_random.integers(*self.ends_after)
        return self.look()

    def step(self, action):
        assert self.action_space.contains(action), action
        self.state += action
        self.state %= 1
        self.left = self.left and self.left - 1
        observation, info = self.look()
        return observation, 0.0, self.left == 0, False, info

    def look(self):
        self.canvas[:] = 0
        self.canvas[:, int(self.state[0] * 32)] = 255
        return {"image": self.canvas, "proprio": self.state}, {"state": self.state}

    def sample_task(self, rng):
        return rng.uniform(size=(2, 1))

    def goal_distance(self, state, goal):
        return abs(state[0] - goal[0])

    def is_success(self, state, goal):
        return self.goal_distance(state, goal) < self.tolerance


class Unsettable(Slider):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


class Faulty(WallEnv):
    """At its first step it kills its process if a flag file exists, or raises if there is none."""

    def __init__(self, flag=None):
        super().__init__()
        self.flag = flag

    def step(self, action):
        if self.flag is None:
            raise ZeroDivisionError("the simulator broke")
        try:
            Path(self.flag).unlink()
        except FileNotFoundError:
            return super().step(action)
        return os.kill(os.getpid(), signal.SIGKILL)


class Counting(gym.Env):
    """It shows its frame number, pays 1 a frame, and times out after ten."""

    observation_space = gym.spaces.Box(0, 10, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.frame = 0
        return np.float32([0]), {}

    def step(self, action):
        self.frame += 1
        return np.float32([self.frame]), 1.0, False, self.frame == 10, {}


class DiesLate(Counting):
    """It kills its process at its 220th training step, if a flag file exists."""

    def __init__(self, flag, split):
        self.flag, self.steps, self.trains = Path(f"{flag}.armed"), 0, split == "train"

    def step(self, action):
        self.steps += 1
        if self.trains and self.steps == 220 and self.flag.exists():
            self.flag.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class Cameras(gym.Env):
    """Nested observations with float, grey and channel-first pixels, and a matrix of actions."""

    observation_space = gym.spaces.Dict(
        eyes=gym.spaces.Dict(
            front=gym.spaces.Box(-1, 1, (3, 300, 200)),
            wrist=gym.spaces.Box(0, 255, (12, 10), np.uint8),
        ),
        gear=gym.spaces.Discrete(2),
        joint=gym.spaces.Box(-99, 99, (1,)),
    )
    action_space = gym.spaces.Box(np.float32([[0], [-3]]), np.float32([[1], [-2]]))

    def reset(self, *, seed=None, options=None):
        self.joint = np.float32([0])
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.joint += action[0]
        return self.look(), 0.0, False, False, {}

    def look(self):
        front = np.float32([1, 0, -1])[:, None, None] * np.ones((300, 200), np.float32)
        eyes = {"front": front, "wrist": np.full((12, 10), 7, np.uint8)}
        return {"eyes": eyes, "gear": 1, "joint": self.joint}


class Dial(gym.Env):
    """Pixels alone, with no state to read or set. Its actions are -1, 0 and 1."""

    observation_space = gym.spaces.Box(0, 1, (8, 8))
    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self, seeded=True, legacy=False):
        self.seeded, self.legacy = seeded, legacy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.level = self.np_random.uniform(0.3, 0.7)
        return np.full((8, 8), self.level, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.level = np.clip(self.level + action / 100, 0, 1)
        frame = np.full((8, 8), self.level, np.float32)
        return (frame, 0.0, False, {}) if self.legacy else (frame, 0.0, False, False, {})


class Switches(Counting):
    action_space = gym.spaces.MultiDiscrete([2, 3], start=[0, 5])

    def step(self, action):
        return np.float32([action.sum()]), 0.0, False, False, {"taken": action.tolist()}


def within_a_tenth(state, goal):
    return abs(state - goal).max() < 0.1


def always_up(space, state, rng):
    while True:
        yield 1


def too_far(space, state, rng):
    while True:
        yield 2


def breaks_in_workers(state, goal):
    """A success rule that passes the driver's check, and fails while a flag lies in `sys.path`."""
    flagged = any(Path(folder, "broken").exists() for folder in sys.path)
    if flagged and sys.argv[0].endswith("default_worker.py"):
        raise ZeroDivisionError("the judge broke")
    return False


class Briefed(Dial):
    """An image beside text and depth. It ends after a set number of steps."""

    observation_space = gym.spaces.Dict(
        rgb=Dial.observation_space,
        depth=gym.spaces.Box(0, 10, (8, 8)),
        mission=gym.spaces.Text(9),
    )

    def __init__(self, lasts=12):
        super().__init__()
        self.lasts = lasts

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.brief(super().reset(seed=seed)[0]), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.lasts
        return self.brief(super().step(action)[0]), 0.0, ended, False, {"events": {"end": ended}}

    def brief(self, frame):
        return {"rgb": frame, "depth": frame, "mission": "go"}
