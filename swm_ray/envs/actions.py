"""An environment's actions, and the rows of numbers that stand for them in a data set."""

import copy
import math
from typing import Any, NamedTuple, Self, TypeGuard

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from swm_ray.config.common import MAX_CHOICES
from swm_ray.envs.factories import Env
from swm_ray.errors import InputError, RunError

# Simulators write "no bound" as this, MuJoCo's largest number, or as their dtype's largest.
NO_BOUND = 1e10
_BOUNDS_ADVICE = (
    f"A bound that is infinite, the largest float or {NO_BOUND:g} and up counts as none. "
    "Give action_space the range that its actions should have"
)


def is_continuous(space: gym.Space) -> TypeGuard[gym.spaces.Box]:
    """Whether actions are floats within bounds, as both methods need of those not discrete."""
    if not (isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f"):
        return False
    limit = min(NO_BOUND, float(np.finfo(space.low.dtype).max))
    return bool((np.abs([space.low, space.high]) < limit).all())


def unfit(space: gym.Space) -> str:
    """The space, for a refusal, with advice if its bounds are the reason."""
    floats = isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f"
    return f"{space}. {_BOUNDS_ADVICE}" if floats else str(space)


def is_choice(space: gym.spaces.Discrete, action: Any) -> bool:
    """Unlike `contains`, it takes a whole number of any dtype."""
    number = np.asarray(action)
    whole = not number.shape and number.dtype.kind in "iub"
    return whole and 0 <= int(number) - int(space.start) < int(space.n)


def legal_copy(space: gym.Space, action: Any) -> Any:
    """A new object that `space.contains`. Rounding can carry a float just past a bound."""
    if isinstance(space, gym.spaces.Discrete):
        if is_choice(space, action):
            return int(action)
    elif isinstance(space, gym.spaces.Box):
        numbers = np.asarray(action, np.float64)
        if numbers.shape == space.shape and not np.isnan(numbers).any():
            return np.array(numbers.clip(space.low, space.high), space.dtype)
    elif space.contains(action):
        return copy.deepcopy(action)
    raise RunError(f"the action {action!r} is not in {space}")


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
            f"The environment has {unfit(space)}"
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
