"""An environment's actions, and the rows of numbers that stand for them in a data set."""

import math
from typing import Any, NamedTuple, Self, TypeGuard

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from swm_ray.config.common import MAX_CHOICES
from swm_ray.envs.factories import Env
from swm_ray.errors import InputError


def is_continuous(space: gym.Space) -> TypeGuard[gym.spaces.Box]:
    """Whether actions are floats within bounds, as both methods need of those not discrete."""
    return isinstance(space, gym.spaces.Box) and space.is_bounded() and space.low.dtype.kind == "f"


class Actions(NamedTuple):
    """A discrete action's row is one-hot over `choices`."""

    bounds: list[list[float]]
    choices: list[int] | None

    @classmethod
    def of(cls, space: gym.Space) -> Self:
        if isinstance(space, gym.spaces.Discrete) and (count := int(space.n)) <= MAX_CHOICES:
            first = int(space.start)
            return cls([[0.0] * count, [1.0] * count], list(range(first, first + count)))
        if is_continuous(space):
            return cls([space.low.ravel().tolist(), space.high.ravel().tolist()], None)
        raise InputError(
            f"planning needs at most {MAX_CHOICES} Discrete actions, or a bounded Box of floats. "
            f"The environment has {space}"
        )

    def __str__(self) -> str:
        if self.choices:
            return f"the actions {self.choices[0]} to {self.choices[-1]}"
        return f"actions of {len(self.bounds[0])} numbers"

    def admits(self, other: "Actions") -> bool:
        """Whether the other's actions are of the same kind and width, or some of these choices."""
        if self.choices and other.choices:
            return set(other.choices) <= set(self.choices)
        return str(self) == str(other)

    def rows(self, actions: ArrayLike) -> NDArray[np.float32]:
        if self.choices:
            return np.equal.outer(actions, self.choices).astype(np.float32)
        return np.asarray(actions, np.float32).reshape(-1, len(self.bounds[0]))

    def from_rows(self, rows: NDArray) -> NDArray:
        if self.choices:
            return rows.argmax(axis=1) + self.choices[0]
        return rows.clip(*np.float32(self.bounds))  # type: ignore[misc,arg-type]

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        if self.choices:
            return rng.choice(self.choices, count)
        return rng.uniform(*self.bounds, (count, len(self.bounds[0]))).astype(np.float32)  # type: ignore[call-overload]


def with_plain_actions(env: Env, flat: bool) -> Env:
    """Several discrete choices become one. If `flat`, a Box of any shape becomes a vector."""
    space: Any = env.action_space
    if isinstance(space, gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
        sizes = getattr(space, "nvec", np.full(space.shape, 2))
        if (count := math.prod(map(int, sizes.flat))) > MAX_CHOICES:
            raise InputError(f"{space} has {count} joint actions. The limit is {MAX_CHOICES}")

        def separate(joint: int) -> NDArray:
            picks = np.reshape(np.unravel_index(joint, tuple(sizes.flat)), sizes.shape)
            return (picks + getattr(space, "start", 0)).astype(space.dtype)

        return gym.wrappers.TransformAction(env, separate, gym.spaces.Discrete(count))
    if flat and isinstance(space, gym.spaces.Box) and len(space.shape) != 1:
        return gym.wrappers.TransformAction(
            env, lambda row: np.reshape(row, space.shape), gym.spaces.flatten_space(space)
        )
    return env
