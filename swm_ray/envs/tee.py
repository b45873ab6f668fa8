"""The geometry of PushT's arena and of its T. A pose is (x, y, angle), with y pointing down."""

import math
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

CANVAS = 512
WALLS = (5.0, 506.0)
WALL_RADIUS = 2.0
AGENT_RADIUS = 15.0
REACH = 100.0  # pixels from the agent to its target, for an action of 1

BAR = np.array([[-60.0, 0.0], [60.0, 0.0], [60.0, 30.0], [-60.0, 30.0]])
STEM = np.array([[-15.0, 30.0], [15.0, 30.0], [15.0, 120.0], [-15.0, 120.0]])
OUTLINE = np.concatenate([BAR[:3], STEM[[1, 2, 3, 0]], BAR[3:]])
CENTRE = np.array([0.0, 45.0])
MARKER = np.array([256.0, 256.0, math.pi / 4])  # the green T's pose

_LOW, _HIGH = np.stack([BAR[0], STEM[0]]), np.stack([BAR[2], STEM[2]])
_AREA = float((_HIGH - _LOW).prod(axis=1).sum())


def rotation(angle: float) -> NDArray:
    """The matrix that turns row vectors by the angle."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])


def to_world(points: NDArray, pose: NDArray) -> NDArray:
    return points @ rotation(pose[2]) + pose[:2]


def to_body(points: NDArray, pose: NDArray) -> NDArray:
    return (points - pose[:2]) @ rotation(-pose[2])


def clearance(points: NDArray) -> NDArray:
    """The distance to the T from points in its own frame, 0 inside it: [..., 2] -> [...]."""
    points = points[..., None, :]
    outside = points - np.minimum(np.maximum(points, _LOW), _HIGH)
    return np.hypot(outside[..., 0], outside[..., 1]).min(axis=-1)


def wall_gap(points: NDArray) -> NDArray:
    """The distance to the nearest wall's face, negative beyond it: [..., 2] -> [...]."""
    return np.minimum(points - WALLS[0], WALLS[1] - points).min(axis=-1) - WALL_RADIUS


def covered(pose: NDArray, other: NDArray) -> float:
    """The share of the T in one pose that it covers in the other."""
    parts = ([to_world(one, at).astype(np.float32) for one in (BAR, STEM)] for at in (pose, other))
    return sum(cv2.intersectConvexConvex(a, b)[0] for a, b in product(*parts)) / _AREA


def pose_error(pose: NDArray, other: NDArray) -> float:
    """The mean distance between the same corners of the outline in two poses."""
    return float(np.hypot(*(to_world(OUTLINE, pose) - to_world(OUTLINE, other)).T).mean())
