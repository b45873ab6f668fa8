"""Policies that gather training episodes. They may read the true state; no model ever does.

A collector is a generator of one episode's actions, and calls `state()` for the current state.
"""

import math
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray

from swm_ray.envs import wall
from swm_ray.envs.actions import Actions

_LEG_STEPS = 5


def uniform(space: Space, state: Callable[[], NDArray], rng: np.random.Generator) -> Iterator[Any]:
    """Independent actions, uniform over the space."""
    actions = Actions.of(space)
    while True:
        yield actions.draw(rng, 1)[0]


def uniform_legs(
    space: Space, state: Callable[[], NDArray], rng: np.random.Generator
) -> Iterator[Any]:
    """Uniform actions, each held for one to five steps. Independent ones mostly cancel out."""
    for action in uniform(space, state, rng):
        yield from repeat(action, int(rng.integers(1, _LEG_STEPS + 1)))


def wall_walk(
    space: Box, state: Callable[[], NDArray], rng: np.random.Generator
) -> Iterator[NDArray]:
    """DINO-WM's walk: a heading that drifts by von Mises noise, and steps of about unit length."""
    heading = rng.uniform(0, 2 * math.pi)
    while True:
        while not 0.2 <= (length := rng.normal(1.0, 0.4)) <= wall.MAX_ACTION:
            pass
        yield length * _direction(heading)
        heading += rng.vonmises(0.0, 5.0)


def wall_legs(
    space: Box, state: Callable[[], NDArray], rng: np.random.Generator
) -> Iterator[NDArray]:
    """Noisy straight legs of five steps, a quarter of them aimed at the door.

    The walk seldom passes the door or changes course sharply, which a small data set needs.
    """
    door = np.array([np.mean(wall.WALL), np.mean(wall.DOOR)])
    while True:
        if rng.random() < 0.25:
            x, y = door + rng.normal(0.0, 3.0, size=2) - state()
            heading = math.atan2(y, x)
        else:
            heading = rng.uniform(0, 2 * math.pi)
        leg = rng.uniform(0.0, 2.2) * _direction(heading)
        wobble = rng.uniform(0.0, 0.6)
        for _ in range(_LEG_STEPS):
            yield np.clip(leg + rng.normal(0.0, wobble, size=2), space.low, space.high)


def _direction(heading: float) -> NDArray:
    return np.array([math.cos(heading), math.sin(heading)])
