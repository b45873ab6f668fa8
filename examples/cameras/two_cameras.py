"""A ball in a box, seen from the front and from above. Each view hides one coordinate.

swm-ray train --env examples/cameras/two_cameras.yaml
"""

import gymnasium as gym
import numpy as np

SIZES = {"front": (64, 96), "top": (72, 72)}
AXES = {"front": [2, 0], "top": [1, 0]}  # the coordinates that go down and across


class BallInBox(gym.Env):
    """An action moves the ball by `speed`, turned about the vertical by `turn` degrees."""

    def __init__(self, ball=(200, 40, 40), walls=(235, 235, 235), speed=0.05, turn=0.0):
        self.ball, self.walls = np.array(ball), np.array(walls)
        cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
        self.motion = speed * np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        self.action_space = gym.spaces.Box(-1, 1, (3,), np.float32)
        self.observation_space = gym.spaces.Dict(
            {name: gym.spaces.Box(0, 255, (*size, 3), np.uint8) for name, size in SIZES.items()}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array((options or {}).get("state", self.np_random.uniform(0.1, 0.9, 3)))
        return self.views(), {"state": self.place}

    def sample_task(self, rng):
        return tuple(rng.uniform(0.1, 0.9, (2, 3)))

    def step(self, action):
        self.place = (self.place + self.motion @ action).clip(0.1, 0.9)
        return self.views(), 0.0, False, False, {"state": self.place}

    def views(self):
        return {name: self.view(*SIZES[name], *self.place[AXES[name]]) for name in SIZES}

    def view(self, height, width, down, across):
        rows, columns = np.ogrid[:height, :width]
        distance = np.hypot((rows + 0.5) / height - down, (columns + 0.5) / width - across)
        cover = ((0.09 - distance) * height + 0.5).clip(0, 1)[..., None]
        return (self.walls + cover * (self.ball - self.walls)).astype(np.uint8)
