"""The camera distraction: a pose near the original, whose velocity takes a random walk.

A pose is (radius, azimuth, polar angle) around the world's origin, or for a tracking camera
around the agent's centre of mass.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FIXED = 0  # mjCAMLIGHT_FIXED
_AGENT = 1  # the first body below the world
_USUAL_RADIUS = 4.0  # speeds are stated for this radius, and scale with the camera's own


def to_position(pose: NDArray) -> NDArray:
    radius, azimuth, polar = pose
    flat = math.sin(polar)
    return radius * np.array([flat * math.cos(azimuth), flat * math.sin(azimuth), math.cos(polar)])


def to_pose(position: NDArray, near: float | None = None) -> NDArray:
    """With `near`, the azimuth is within a quarter turn of it and the polar angle has a sign.

    A camera can then cross the pole without a jump in either angle.
    """
    x, y, z = position
    azimuth, polar = math.atan2(y, x), math.atan2(math.hypot(x, y), z)
    if near is not None:
        half_turns = round((azimuth - near) / math.pi)
        azimuth -= half_turns * math.pi
        polar *= (-1) ** half_turns
    return np.array([math.hypot(x, y, z), azimuth, polar])


def pose_range(original: NDArray, scale: float, overhead: bool) -> tuple[NDArray, NDArray]:
    """Unless the camera is overhead, it stays above the agent's level and on its own side."""
    radius, azimuth, _ = original
    swing = scale * math.pi / 2
    low = original - [0.5 * scale * radius, swing, swing]
    high = original + np.array([1.5 * scale * radius, swing, swing])
    if not overhead:
        side = (-math.pi, 0.0) if azimuth <= 0 else (0.0, math.pi)
        limits = np.array([(0.0, math.inf), side, (0.0, math.pi / 2)]).T
        low, high = np.clip(low, *limits), np.clip(high, *limits)
    return low, high


def orientation(forward: NDArray, up: NDArray, roll: float) -> NDArray:
    """The camera's axes as columns: right, up and backward."""
    back = -forward / np.linalg.norm(forward)
    right = np.cross(up, back)
    right /= np.linalg.norm(right)
    level = np.stack([right, np.cross(back, right), back], axis=1)
    cos, sin = math.cos(roll), math.sin(roll)
    return level @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


class WanderingCamera:
    """Keeps aiming at the point on its original axis that is as far away as the agent."""

    def __init__(self, physics: Any, camera_id: int, scale: float) -> None:
        self._data, self._id, self._scale = physics.data, camera_id, scale
        self._tracks = physics.model.cam_mode[camera_id] != _FIXED
        self._max_roll = scale * math.pi / 2
        self._max_roll_speed = scale * math.pi / 50
        self._roll_std = scale * math.pi / 300
        self.pose: NDArray | None = None

    def reset(self, rng: np.random.Generator) -> None:
        """Call it right after the simulator's reset, while the camera is in its original place."""
        self._rng = rng
        eye = self._data.cam_xpos[self._id]
        _, up, back = self._data.cam_xmat[self._id].reshape(3, 3).T
        distance = np.linalg.norm(eye - self._data.subtree_com[_AGENT])
        self._target = eye - distance * back - self._centre()
        # Looking straight down, as in reacher, the world's up says nothing about the picture's.
        overhead = back[2] > 0.999
        self._up = up.copy() if overhead else np.array([0.0, 0.0, 1.0])

        original = to_pose(eye - self._centre())
        self._azimuth = original[1]
        self._low, self._high = pose_range(original, self._scale, overhead)
        self._max_speed = 0.4 * self._scale * original[0] / _USUAL_RADIUS
        self._std = 0.1 * self._scale * original[0] / _USUAL_RADIUS
        self.pose = rng.uniform(self._low, self._high)
        self.roll = rng.uniform(-self._max_roll, self._max_roll)
        direction = rng.normal(size=3)
        self._velocity = direction / np.linalg.norm(direction) * rng.uniform(0, 0.4 * self._scale)
        self._roll_speed = rng.uniform(-self._max_roll_speed, self._max_roll_speed)

    def advance(self) -> None:
        assert self.pose is not None
        velocity = self._velocity + self._rng.normal(0, self._std, 3)
        velocity *= min(1.0, self._max_speed / math.hypot(*velocity))
        position = to_position(self.pose)
        self.pose = np.clip(to_pose(position + velocity, self._azimuth), self._low, self._high)
        self._velocity = to_position(self.pose) - position

        speed = self._roll_speed + self._rng.normal(0, self._roll_std)
        roll = _within(self.roll + _within(speed, self._max_roll_speed), self._max_roll)
        self.roll, self._roll_speed = roll, roll - self.roll

    def apply(self) -> None:
        """Call it before each picture: every step of the simulator puts the camera back."""
        if self.pose is not None:
            position = to_position(self.pose)
            axes = orientation(self._target - position, self._up, self.roll)
            self._data.cam_xpos[self._id] = self._centre() + position
            self._data.cam_xmat[self._id] = axes.ravel()

    def _centre(self) -> NDArray:
        return self._data.subtree_com[_AGENT] if self._tracks else np.zeros(3)


def _within(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
