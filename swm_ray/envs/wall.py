"""Wall: a dot in one of two rooms that a door joins. Geometry and contacts follow DINO-WM's."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from PIL import Image

CANVAS = 65
FRAME = 224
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


class WallEnv(gym.Env[dict[str, NDArray], NDArray]):
    """State and proprioception are the dot's (x, y) on a 65 x 65 canvas, with y pointing down.

    There is no reward and no end. `reset(options={"state": [x, y]})` places the dot. The
    action space covers the published data, and as in the original a step does not clip to it.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode: str | None = "rgb_array") -> None:
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-MAX_ACTION, MAX_ACTION, (2,), np.float32)
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 255, (FRAME, FRAME, 3), np.uint8),
            proprio=gym.spaces.Box(*ROOM, (2,), np.float32),
        )
        self._solid = _obstacles()
        self._position: NDArray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        super().reset(seed=seed)
        if options and "state" in options:
            position = np.array(options["state"], dtype=np.float64)
            if position.shape != (2,) or not is_free(position):
                raise ValueError(
                    f"Wall's state must be [x, y] within {list(ROOM)} and outside the wall, "
                    f"not {options['state']!r}"
                )
        else:
            while not is_free(position := self.np_random.uniform(*ROOM, size=2)):
                pass
        self._position = position
        return self._observe()

    def step(self, action: NDArray) -> tuple[dict[str, NDArray], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != (2,) or not np.isfinite(action).all():
            raise ValueError(f"Wall's action must be two finite numbers, not {action!r}")
        self._position = advance(self._state, action)
        observation, info = self._observe()
        return observation, 0.0, False, False, info

    def render(self) -> Any:
        offsets = np.arange(CANVAS)[:, None] - self._state
        across, down = np.exp(-(offsets**2) / (2 * _DOT_SIGMA**2)).T
        dot = np.outer(down / down.max(), across / across.max())
        canvas = np.full((CANVAS, CANVAS, 3), 255, dtype=np.uint8)
        canvas[..., 1:] -= (255 * dot).astype(np.uint8)[..., None]
        canvas[self._solid] = 0
        return np.array(Image.fromarray(canvas).resize((FRAME, FRAME), Image.Resampling.BILINEAR))

    def sample_task(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """A start and a goal on opposite sides of the wall."""
        states = rng.uniform([[7.4, 7.4], [38.4, 7.4]], [[25.6, 56.6], [56.6, 56.6]])
        start, goal = states if rng.random() < 0.5 else states[::-1]
        return start, goal

    def goal_distance(self, state: NDArray, goal: NDArray) -> float:
        return math.dist(state, goal)

    def is_success(self, state: NDArray, goal: NDArray) -> bool:
        return self.goal_distance(state, goal) < SUCCESS_DISTANCE

    @property
    def _state(self) -> NDArray:
        if self._position is None:
            raise gym.error.ResetNeeded("Call reset() before step() or render()")
        return self._position

    def _observe(self) -> tuple[dict[str, NDArray], dict[str, Any]]:
        observation = {"image": self.render(), "proprio": self._state.astype(np.float32)}
        return observation, {"state": self._state.copy()}
