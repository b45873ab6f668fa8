"""PushT: a disc pushes a T across a table. The physics and the success rule follow DINO-WM's."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pymunk
from numpy.typing import NDArray

from swm_ray.envs import pusht_picture, tee
from swm_ray.envs.planar import PlanarEnv
from swm_ray.errors import InputError

MAX_ACTION = 1.0
SUCCESS_DISTANCE = 20.0
SUCCESS_ANGLE = math.pi / 9
STILL_GOAL = 2.0  # pose error in pixels, which is under one pixel of the frame
MOVED = 0.1  # pose error in pixels, over one step

_SUBSTEPS = 10
_DT = 0.01
_STIFFNESS = 100.0
_DAMPING = 20.0
_MASS = 1.0
_INERTIA = 3000.0
_BEHIND_THE_BAR = np.array([0.0, -28.0])


class _Table:
    """One episode's simulation. Chipmunk remembers contacts, so a table is never used again."""

    def __init__(self, state: NDArray) -> None:
        x, y, block_x, block_y, angle, *velocity = state.tolist()
        self._space = space = pymunk.Space()
        space.damping = 0.0
        low, high = tee.WALLS
        corners = [(low, high), (low, low), (high, low), (high, high)]
        for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
            space.add(pymunk.Segment(space.static_body, start, end, tee.WALL_RADIUS))

        self._agent = agent = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        agent.velocity = pymunk.Vec2d(*velocity)
        agent.position = (x, y) - agent.velocity * _DT
        space.add(agent, pymunk.Circle(agent, tee.AGENT_RADIUS))

        self._block = block = pymunk.Body(_MASS, _INERTIA)
        block.center_of_gravity = tuple(tee.CENTRE)
        block.angle = angle  # first, because a body turns about its centre of gravity
        block.position = block_x, block_y
        space.add(block, *(pymunk.Poly(block, part.tolist()) for part in (tee.BAR, tee.STEM)))

        # The state omits the block's velocity. A substep that ends at the state finds it again
        # from the contacts, and cannot move the block, which starts at rest.
        space.step(_DT)
        agent.position = x, y

    def push(self, action: NDArray) -> NDArray:
        agent, block = self._agent, self._block
        target = agent.position + tee.REACH * pymunk.Vec2d(*action.tolist())
        for _ in range(_SUBSTEPS):
            velocity = agent.velocity
            acceleration = _STIFFNESS * (target - agent.position) - _DAMPING * velocity
            agent.velocity = velocity + acceleration * _DT
            self._space.step(_DT)
        return np.array([*agent.position, *block.position, block.angle % math.tau, *agent.velocity])


class PushTEnv(PlanarEnv):
    """The state is the agent's (x, y), the block's (x, y, angle) and the agent's velocity.

    Proprioception is the agent's part of it. An action puts the agent's target 100 times its
    length away. As in the original, a step does not clip it, and walls stop only the block.
    """

    title = "PushT"
    palette = {  # noqa: RUF012
        "agent": (65, 105, 225),
        "block": (119, 136, 153),
        "walls": (211, 211, 211),
        "marker": (144, 238, 144),
    }
    state_names = (
        "agent x",
        "agent y",
        "block x",
        "block y",
        "block angle",
        "agent x velocity",
        "agent y velocity",
    )
    task_groups = ("moving", "still")
    max_action = MAX_ACTION
    proprio_bounds = ([-math.inf] * 4, [math.inf] * 4)
    state_rule = "seven finite numbers: [x, y, block x, block y, block angle, vx, vy]"
    success_rule = (
        f"joint distance of agent and block < {SUCCESS_DISTANCE:g}, and angle error < pi/9"
    )

    _table: _Table

    def __init__(
        self,
        render_mode: str | None = "rgb_array",
        *,
        colours: Mapping[str, str | Sequence[int]] | None = None,
        background: str | Path | Sequence[int] | None = None,
        light: float | Mapping[str, Any] | None = None,
        cover_marker: float | None = None,
    ) -> None:
        """With `cover_marker`, every task is to cover that share of the green T with the block."""
        super().__init__(render_mode, colours=colours, background=background, light=light)
        if not (cover_marker is None or (isinstance(cover_marker, float) and 0 < cover_marker < 1)):
            raise InputError(f"cover_marker: {cover_marker!r} is no share. Give one such as 0.95")
        self._cover = cover_marker
        if cover_marker:
            self.sample_task = self._marker_task

    def is_success(self, state: NDArray, goal: NDArray) -> bool:
        if self._cover:
            return tee.covered(np.asarray(state)[2:5], np.asarray(goal)[2:5]) >= self._cover
        is_near = math.dist(state[:4], goal[:4]) < SUCCESS_DISTANCE
        return is_near and _angle_error(state, goal) < SUCCESS_ANGLE

    def goal_distance(self, state: NDArray, goal: NDArray) -> float:
        """The block's pose error: the mean distance between its outline's corners, in pixels."""
        return tee.pose_error(np.asarray(state)[2:5], np.asarray(goal)[2:5])

    def goal_errors(self, state: NDArray, goal: NDArray) -> dict[str, float]:
        return {
            "block_position": math.dist(state[2:4], goal[2:4]),
            "block_angle": _angle_error(state, goal),
            "agent_position": math.dist(state[:2], goal[:2]),
        }

    def task_group(self, start: NDArray, goal: NDArray) -> str:
        """Goals that leave the block where it is need no pushing, so they are counted apart."""
        return "still" if self.goal_distance(start, goal) < STILL_GOAL else "moving"

    def protocol(self) -> dict[str, Any]:
        rule = {"success": f"the block covers {self._cover} of the marker"} if self._cover else {}
        return super().protocol() | {"still_goal": f"block pose error < {STILL_GOAL:g}"} | rule

    def _marker_task(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """A goal image must show the agent somewhere, though the rule does not read its place."""
        agent = tee.to_world(_BEHIND_THE_BAR, tee.MARKER)
        return self._random_state(rng), np.concatenate([agent, tee.MARKER, np.zeros(2)])

    def _is_possible(self, state: NDArray) -> bool:
        # The agent can leave the arena and force the block out too, so any place can be reached.
        return len(state) == 7

    def _random_state(self, rng: np.random.Generator) -> NDArray:
        while True:
            agent = rng.uniform(50, 450, size=2)
            pose = rng.uniform([100, 100, 0], [400, 400, math.tau])
            is_inside = tee.wall_gap(tee.to_world(tee.OUTLINE, pose)).min() > 0
            if is_inside and tee.clearance(tee.to_body(agent, pose)) > tee.AGENT_RADIUS:
                return np.concatenate([agent, pose, np.zeros(2)])

    def _place(self, state: NDArray) -> NDArray:
        state[4] %= math.tau
        self._table = _Table(state)
        return state

    def _advance(self, state: NDArray, action: NDArray) -> tuple[NDArray, dict[str, bool]]:
        reached = self._table.push(action)
        return reached, {"block_moved": self.goal_distance(state, reached) > MOVED}

    def _draw(self, state: NDArray) -> NDArray[np.uint8]:
        return pusht_picture.frame(self._scenery, self.look, state)

    def _masks(self, state: NDArray) -> dict[str, NDArray[np.bool_]]:
        return pusht_picture.masks(state)

    def _proprio(self, state: NDArray) -> NDArray:
        return state[[0, 1, 5, 6]]

    @cached_property
    def _scenery(self) -> NDArray[np.uint8]:
        return pusht_picture.scenery(self.look)


def _angle_error(state: NDArray, goal: NDArray) -> float:
    return abs(math.remainder(state[4] - goal[4], math.tau))
