"""Wall: a dot in one of two rooms that a door joins. Geometry and contacts follow DINO-WM's."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from swm_ray.envs.looks import FRAME
from swm_ray.envs.planar import PlanarEnv

CANVAS = 65
ROOM = (4.0, 60.0)
WALL = (29.0, 35.0)
DOOR = (26.0, 34.0)
MAX_ACTION = 1.8
SUCCESS_DISTANCE = 4.5

_DOT_SIGMA = 1.7
_STRIDE = 2.0
_BOUNCE = 0.5
_INSET = 0.3


class _Hit(NamedTuple):
    share: float  # of the move that was made before the contact
    axis: int
    line: float


def _crossing(start: NDArray, move: NDArray, axis: int, line: float) -> tuple[_Hit, float] | None:
    """Where a move meets the line `position[axis] = line`, and its other coordinate there."""
    if move[axis] == 0:
        return None
    share = (line - start[axis]) / move[axis]
    if not 0 <= share <= 1:
        return None
    return _Hit(share, axis, line), start[1 - axis] + share * move[1 - axis]


def _first_contact(start: NDArray, move: NDArray) -> _Hit | None:
    """The surface that stops a move. A door jamb takes precedence over nearer surfaces."""
    ahead = (int(move[0] > 0), int(move[1] > 0))
    jamb = _crossing(start, move, 1, DOOR[ahead[1]])
    if jamb and WALL[0] <= jamb[1] <= WALL[1]:
        return jamb[0]
    borders = (_crossing(start, move, axis, ROOM[ahead[axis]]) for axis in (0, 1))
    hits = [border[0] for border in borders if border]
    face = _crossing(start, move, 0, WALL[1 - ahead[0]])
    if face and not DOOR[0] <= face[1] <= DOOR[1]:
        hits.append(face[0])
    return min(hits, default=None)


def advance(position: NDArray, action: NDArray) -> NDArray:
    """The position after one action. A contact slides toward larger x or y, as the original's."""
    move = _STRIDE * np.asarray(action, dtype=np.float64)
    hit = _first_contact(position, move)
    if hit is None:
        return position + move
    stop = position + hit.share * move + _BOUNCE
    stop[hit.axis] = hit.line - math.copysign(_BOUNCE, move[hit.axis])
    stop[stop <= ROOM[0]] = ROOM[0] + _INSET
    stop[stop >= ROOM[1]] = ROOM[1] - _INSET
    if not is_free(stop):
        # Without this, a slide along a border enters the wall, and a planner can tunnel there.
        stop[0] = WALL[0] - _INSET
    return stop


def is_free(position: NDArray) -> bool:
    x, y = position
    in_wall = WALL[0] < x < WALL[1] and not DOOR[0] <= y <= DOOR[1]
    return bool(ROOM[0] <= x <= ROOM[1] and ROOM[0] <= y <= ROOM[1] and not in_wall)


def _obstacles() -> NDArray[np.bool_]:
    solid = np.zeros((CANVAS, CANVAS), dtype=bool)
    solid[:, int(WALL[0]) : int(WALL[1]) + 1] = True
    solid[int(DOOR[0]) : int(DOOR[1]) + 1] = False
    for line in map(int, ROOM):
        solid[line, :] = solid[:, line] = True
    return solid


def _dot(position: NDArray) -> NDArray:
    """How much of each cell of the canvas the dot covers, in whole 255ths."""
    offsets = np.arange(CANVAS)[:, None] - position
    across, down = np.exp(-(offsets**2) / (2 * _DOT_SIGMA**2)).T
    return np.floor(255 * np.outer(down / down.max(), across / across.max()))


def _enlarge(canvas: NDArray) -> NDArray[np.uint8]:
    picture = Image.fromarray(canvas.astype(np.uint8))
    return np.array(picture.resize((FRAME, FRAME), Image.Resampling.BILINEAR))


_SOLID = _obstacles()


class WallEnv(PlanarEnv):
    """State and proprioception are the dot's (x, y) on a 65 x 65 canvas, with y pointing down.

    The action space covers the published data, and as in the original a step does not clip to it.
    """

    title = "Wall"
    palette = {"agent": (255, 0, 0), "walls": (0, 0, 0)}  # noqa: RUF012
    state_names = ("x", "y")
    max_action = MAX_ACTION
    proprio_bounds = ([ROOM[0]] * 2, [ROOM[1]] * 2)
    state_rule = f"[x, y] within {list(ROOM)} and outside the wall"
    success_rule = f"distance < {SUCCESS_DISTANCE:g}"

    def sample_task(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """A start and a goal on opposite sides of the wall."""
        states = rng.uniform([[7.4, 7.4], [38.4, 7.4]], [[25.6, 56.6], [56.6, 56.6]])
        start, goal = states if rng.random() < 0.5 else states[::-1]
        return start, goal

    def goal_distance(self, state: NDArray, goal: NDArray) -> float:
        return math.dist(state, goal)

    def is_success(self, state: NDArray, goal: NDArray) -> bool:
        return self.goal_distance(state, goal) < SUCCESS_DISTANCE

    def _is_possible(self, state: NDArray) -> bool:
        return len(state) == 2 and is_free(state)

    def _random_state(self, rng: np.random.Generator) -> NDArray:
        while not is_free(position := rng.uniform(*ROOM, size=2)):
            pass
        return position

    def _advance(self, state: NDArray, action: NDArray) -> tuple[NDArray, dict[str, bool]]:
        reached, middle = advance(state, action), sum(WALL) / 2
        return reached, {
            "door_passed": bool((state[0] < middle) != (reached[0] < middle)),
            "contact": _first_contact(state, _STRIDE * action) is not None,
        }

    def _draw(self, state: NDArray) -> NDArray[np.uint8]:
        cover = _dot(state)[..., None] / 255
        canvas = np.rint(self._floor + cover * (self.look.colours["agent"] - self._floor))
        canvas[_SOLID] = self.look.colours["walls"]
        return _enlarge(canvas)

    def _masks(self, state: NDArray) -> dict[str, NDArray[np.bool_]]:
        """The dot has no edge, so its mask ends where it is half as strong as at its middle."""
        walls = _enlarge(255 * _SOLID) >= 128
        return {"agent": (_enlarge(_dot(state) * ~_SOLID) >= 128) & ~walls, "walls": walls}

    @cached_property
    def _floor(self) -> NDArray:
        return self.look.backdrop(CANVAS, (255, 255, 255)).astype(np.float64)
