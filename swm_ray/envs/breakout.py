"""Breakout's ball, from the console's RAM. Places are in pixels of its 160 x 210 screen."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_PADDLE_X, _BALL_X, _BALL_Y = 72, 99, 101  # addresses
_WIDTH, _HEIGHT = 2, 4
_BRICK = 8  # the width of a brick and of a side wall
_PADDLE_ROW, _FLOOR = 189, 196
_CHASE_ROW = 150
_NOOP, _RIGHT, _LEFT = 0, 2, 3


def corner(ram: NDArray[np.uint8]) -> tuple[int, int] | None:
    """The ball's left column and top row on the screen that was drawn last, if it is there."""
    left, top = int(ram[_BALL_X]) - 49, int(ram[_BALL_Y]) + 9
    return (left, top) if ram[_BALL_Y] and top < _FLOOR else None


def centre(rams: Sequence[NDArray[np.uint8]]) -> NDArray[np.float64] | None:
    """The middle of the streak that the ball leaves when these frames are pooled."""
    corners = [place for ram in rams if (place := corner(ram))]
    return np.mean(corners, axis=0) + np.array([_WIDTH, _HEIGHT]) / 2 if corners else None


def without_ball(screen: NDArray[np.uint8], ram: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if not (place := corner(ram)):
        return screen
    (left, top), erased = place, screen.copy()
    for row in range(top - 1, top + _HEIGHT):  # among the bricks it may be drawn a row higher
        for column in range(left, left + _WIDTH):
            if row >= _PADDLE_ROW and _BRICK <= column < screen.shape[1] - _BRICK:
                # The paddle has the ball's colour, and is behind it if it shows on both sides.
                sides = screen[row, [left - 1, left + _WIDTH]]
                erased[row, column] *= sides.any(axis=1).all()
            else:  # the other half of the same brick, gap or wall
                erased[row, column] = screen[row, column ^ (_BRICK // 2)]
    return erased


def saving_action(before: NDArray[np.uint8], ram: NDArray[np.uint8]) -> int | None:
    """Toward a ball that is about to land. To follow it sooner would give its place away."""
    earlier, now = corner(before), corner(ram)
    if not (earlier and now) or now[1] < max(earlier[1], _CHASE_ROW):
        return None
    ball = now[0] + 6 * (now[0] - earlier[0])
    # The paddle glides on for a few frames after it is let go.
    paddle = 3 * int(ram[_PADDLE_X]) - 2 * int(before[_PADDLE_X]) - 41
    return _NOOP if abs(ball - paddle) <= 8 else _RIGHT if ball > paddle else _LEFT
