"""Collecting with the model so far, toward places that the episodes have rarely reached."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import NDArray

if TYPE_CHECKING:
    from swm_ray.swm.model import WorldModel

_NEIGHBOUR = 8


def rarer_half(latents: NDArray, episodes: NDArray) -> NDArray[np.int64]:
    """The numbers of the frames whose eighth nearest frame of another episode is furthest.

    A frame's own episode is left out, since lingering in a place does not make it well known.
    """
    squares = np.square(latents).sum(axis=1)
    gaps = squares[:, None] + squares - 2 * latents @ latents.T
    gaps[episodes[:, None] == episodes] = np.inf
    rank = min(_NEIGHBOUR, len(latents)) - 1
    return np.argsort(np.partition(gaps, rank, axis=1)[:, rank], kind="stable")[len(latents) // 2 :]


def rare_goals(
    space: Space,
    state: Callable[[], NDArray],
    rng: np.random.Generator,
    *,
    observation: Callable[[], Any],
    model: "WorldModel",
    rare_goal: Callable[[Any, np.random.Generator], NDArray],
    horizons: int = 2,
) -> Iterator[Any]:
    """Plans to one rare goal after another, each for so many of the planner's horizons."""
    policy = model.policy()
    steps = max(horizons, 1) * model.planner.horizon * model.dynamics.config.frameskip
    while True:
        policy.reset(rare_goal(observation(), rng), int(rng.integers(2**31)))
        for _ in range(steps):
            yield policy.act(observation())
