"""Observations that a method should not take as they come."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from swm_ray.envs.factories import Env
from swm_ray.envs.layout import parts_of

_GOAL_KEYS = ("achieved_goal", "desired_goal")
_NUDGE, _FAR = 1e-4, 1e4
_LARGEST_GRID = 4096  # numbers


class GoalKeys(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """`achieved_goal` becomes the state that judges. A planner's goal is an image, so it sees
    neither that nor the episode's own `desired_goal`.
    """

    def __init__(self, env: Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        spaces: Any = env.observation_space
        self._shape = spaces["achieved_goal"].shape or ()
        self.observation_space = gym.spaces.Dict(
            [(key, inner) for key, inner in spaces.items() if key not in _GOAL_KEYS]
        )
        if not env.has_wrapper_attr("is_success") and self._has_sparse_reward():
            self.is_success = lambda now, goal: self._reward(now, goal) == self._reward(goal, goal)

    def reset(self, **arguments: Any) -> Any:
        return self._taken(*self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        return self._taken(*self.env.step(action))

    def _taken(self, observation: Any, *rest: Any) -> Any:
        state = {"state": observation["achieved_goal"]} if len(self._shape) == 1 else {}
        seen = {key: value for key, value in observation.items() if key not in _GOAL_KEYS}
        return seen, *rest[:-1], {**rest[-1], **state}

    def _reward(self, now: Any, goal: Any) -> float:
        return float(self.env.get_wrapper_attr("compute_reward")(now, goal, {}))

    def _has_sparse_reward(self) -> bool:
        """Only such a reward says where the goal's neighbourhood ends."""
        if len(self._shape) != 1 or not self.env.has_wrapper_attr("compute_reward"):
            return False
        goal = np.ones(self._shape)
        try:
            there, near, far = (self._reward(goal + way, goal) for way in (0, _NUDGE, _FAR))
        except Exception:  # the user's code, which may need a step's `info`
            return False
        return there == near != far


def with_goal_keys(env: Env) -> Env:
    space = env.observation_space
    has_them = isinstance(space, gym.spaces.Dict) and space.keys() >= {*_GOAL_KEYS}
    return GoalKeys(env) if has_them else env


def readable(env: Env) -> Env:
    """Text is left out. A grid of symbols too small for an image, as MiniGrid's, is a vector."""

    def is_grid(space: gym.Space) -> bool:
        is_small = isinstance(space, gym.spaces.Box) and math.prod(space.shape) <= _LARGEST_GRID
        return is_small and len(space.shape or ()) > 2 and not any(parts_of(space, lenient=True))

    space = env.observation_space
    if is_grid(space):
        return gym.wrappers.FlattenObservation(env)
    if not isinstance(space, gym.spaces.Dict):
        return env
    grids = {key: gym.spaces.flatten_space(one) for key, one in space.items() if is_grid(one)}
    texts = [key for key, one in space.items() if one.dtype is not None and one.dtype.kind == "U"]
    if not (grids or texts) or len(texts) == len(space):
        return env
    kept = gym.spaces.Dict([(k, grids.get(k, one)) for k, one in space.items() if k not in texts])
    return gym.wrappers.TransformObservation(
        env, lambda seen: {k: np.ravel(seen[k]) if k in grids else seen[k] for k in kept}, kept
    )
