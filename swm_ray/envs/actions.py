"""An environment's actions, and the rows of numbers that stand for them in a data set."""

import copy
from typing import Any, NamedTuple, Self, TypeGuard

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from swm_ray.config.common import MAX_CHOICES
from swm_ray.errors import InputError, RunError

# Simulators write "no bound" as this, MuJoCo's largest number, or as their dtype's largest.
NO_BOUND = 1e10
_BOUNDS_ADVICE = (
    f"A bound that is infinite, the largest float or {NO_BOUND:g} and up counts as none. "
    "Set env.action_bound, or give action_space the range that its actions should have"
)


def lacks_bound(space: gym.spaces.Box) -> NDArray[np.bool_]:
    """Whether each low and each high stands for none: [2, ...]."""
    kind = space.low.dtype
    largest = float(np.finfo(kind).max) if kind.kind == "f" else 2**31 - 3  # as Gymnasium casts it
    return ~(np.abs(np.array([space.low, space.high], np.float64)) < min(NO_BOUND, largest))


def is_continuous(space: gym.Space) -> TypeGuard[gym.spaces.Box]:
    """Whether actions are floats within bounds, as both methods need of those not discrete."""
    is_floats = isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f"
    return is_floats and not lacks_bound(space).any()  # type: ignore[arg-type]


def unfit(space: gym.Space) -> str:
    """The space, for a refusal, with advice if its bounds are the reason."""
    return f"{space}. {_BOUNDS_ADVICE}" if isinstance(space, gym.spaces.Box) else str(space)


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
