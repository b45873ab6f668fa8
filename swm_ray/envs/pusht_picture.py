"""PushT's frames and masks. As in the original, they are drawn at 512 pixels and then shrunk."""

import cv2
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs import tee
from swm_ray.envs.looks import FRAME, Colour, Look

_INTERIOR_GAIN = 1.2
_AGENT_RIM = 4
_BLOCK_RIM = 3
_FAR = 10_000  # OpenCV takes 32-bit coordinates, and nothing stops the agent from leaving


def scenery(look: Look) -> NDArray[np.uint8]:
    """The canvas with all that never moves."""
    canvas = look.backdrop(tee.CANVAS, (255, 255, 255))
    for part in (tee.BAR, tee.STEM):
        corners = _pixels(tee.to_world(part, tee.MARKER))
        cv2.fillConvexPoly(canvas, corners, look.colours["marker"])
    _draw_walls(canvas, look.colours["walls"])
    return canvas


def frame(still: NDArray[np.uint8], look: Look, state: NDArray) -> NDArray[np.uint8]:
    canvas = still.copy()
    agent, block = look.colours["agent"], look.colours["block"]
    _draw_agent(canvas, state[:2], agent, _brighter(agent))
    _draw_block(canvas, state[2:5], block, _brighter(block))
    return _shrink(canvas)


def masks(state: NDArray) -> dict[str, NDArray[np.bool_]]:
    """Each object is drawn into a channel of its own, and owns the pixels that it mostly fills."""
    canvas = np.zeros((tee.CANVAS, tee.CANVAS, 3), np.uint8)
    _draw_walls(canvas, (0, 0, 255))
    _draw_agent(canvas, state[:2], (255, 0, 0), (255, 0, 0))
    _draw_block(canvas, state[2:5], (0, 255, 0), (0, 255, 0))
    shares = _shrink(canvas)
    owner = np.where(shares.max(axis=2) >= 128, shares.argmax(axis=2), -1)
    return {name: owner == channel for channel, name in enumerate(("agent", "block", "walls"))}


def _draw_walls(canvas: NDArray, colour: Colour) -> None:
    low, high = map(int, tee.WALLS)
    cv2.rectangle(canvas, (low, low), (high, high), colour, int(2 * tee.WALL_RADIUS))


def _draw_agent(canvas: NDArray, position: NDArray, rim: Colour, interior: Colour) -> None:
    # In half pixels, because the original's disc is an even number of pixels wide.
    centre = (2 * _pixels(position) - 1).tolist()
    for radius, colour in ((tee.AGENT_RADIUS, rim), (tee.AGENT_RADIUS - _AGENT_RIM, interior)):
        cv2.circle(canvas, centre, int(2 * radius) - 1, colour, cv2.FILLED, shift=1)


def _draw_block(canvas: NDArray, pose: NDArray, rim: Colour, interior: Colour) -> None:
    for part in (tee.BAR, tee.STEM):
        corners = _pixels(tee.to_world(part, pose))
        cv2.fillConvexPoly(canvas, corners, interior)
        cv2.polylines(canvas, [corners], True, rim, _BLOCK_RIM)


def _pixels(points: NDArray) -> NDArray[np.int32]:
    return np.rint(points.clip(-_FAR, _FAR)).astype(np.int32)


def _brighter(colour: Colour) -> Colour:
    red, green, blue = (min(255, int(_INTERIOR_GAIN * channel)) for channel in colour)
    return red, green, blue


def _shrink(canvas: NDArray) -> NDArray[np.uint8]:
    return cv2.resize(canvas, (FRAME, FRAME), interpolation=cv2.INTER_LINEAR)
