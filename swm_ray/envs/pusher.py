"""A scripted pusher that gathers PushT episodes. Random actions seldom touch the block.

An episode is a chain of manoeuvres, each a generator of the actions that it wants. The pusher
smooths them, adds noise, and keeps the agent's target inside the arena.
"""

from collections.abc import Callable, Iterator

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from swm_ray.envs import tee

State = Callable[[], NDArray]

_STAND_OFF = 28.0  # from the T to the agent's centre, on the way round
_BLOCK_MARGIN = 45.0  # from the T to a wall, within which no push may bring it nearer
_AGENT_MARGIN = 20.0
_PIXELS_PER_STEP = 40.0  # that the agent covers under a steady action of 1
_SMOOTHING = 0.3
_PATIENCE = 30  # steps after which a journey is given up
_BARRED = 1000.0
_SIGHT_LINE = np.linspace(0.1, 1.0, 10)[:, None, None]


def _stations() -> tuple[NDArray, NDArray]:
    """Points all round the T, in order and at the stand-off, and the way from each to the T."""
    contacts, normals = [], []
    edges = np.roll(tee.OUTLINE, -1, axis=0) - tee.OUTLINE
    for corner, edge in zip(tee.OUTLINE, edges, strict=True):
        length = np.hypot(*edge)
        for share in np.linspace(0, 1, round(length / 15) + 1):
            contacts.append(corner + share * edge)
            normals.append(np.array([edge[1], -edge[0]]) / length)
    stations = np.array(contacts) + _STAND_OFF * np.array(normals)
    has_room = tee.clearance(stations) > _STAND_OFF - 1
    return stations[has_room], -np.array(normals)[has_room]


_STATIONS, _INWARD = _stations()
_SPACING = np.hypot(*(_STATIONS - np.roll(_STATIONS, 1, axis=0)).T)


def _ways_round(station: int, pose: NDArray) -> NDArray:
    """The shorter way round the T from one station to each. A way that a wall bars is long."""
    toll = _BARRED * (tee.wall_gap(tee.to_world(_STATIONS, pose)) < _AGENT_MARGIN)
    lengths = _SPACING + toll + np.roll(toll, 1)
    one_way = np.abs(lengths.cumsum() - lengths[: station + 1].sum())
    return np.minimum(one_way, lengths.sum() - one_way)


def pusht_pusher(space: Box, state: State, rng: np.random.Generator) -> Iterator[NDArray]:
    """Goes round the block and pushes it, with some near misses and some free motion."""
    low, high = tee.WALLS[0] + _AGENT_MARGIN, tee.WALLS[1] - _AGENT_MARGIN
    noise, action = rng.uniform(0.02, 0.08), np.zeros(2)
    for wanted in _manoeuvres(state, rng):
        action = _SMOOTHING * action + (1 - _SMOOTHING) * wanted + rng.normal(0.0, noise, size=2)
        agent = state()[:2]
        action = action.clip((low - agent) / tee.REACH, (high - agent) / tee.REACH)
        yield action.clip(space.low, space.high)


def _manoeuvres(state: State, rng: np.random.Generator) -> Iterator[NDArray]:
    while True:
        station = _choose_station(state(), rng)
        yield from _go_round(state, station, speed=rng.uniform(0.25, 0.45))
        if rng.random() < 0.12:
            yield from _miss(state, station, rng)
        else:
            yield from _push(state, station, rng)
        if rng.random() < 0.15:
            yield from _wander(state, rng)


def _choose_station(state: NDArray, rng: np.random.Generator) -> int:
    """Most likely a near one, inside the arena, from which a push leads away from the walls."""
    pose = state[2:5]
    offsets = np.hypot(*(_STATIONS - tee.to_body(state[:2], pose)).T)
    journeys = _ways_round(int(offsets.argmin()), pose)
    pushes = _INWARD @ tee.rotation(pose[2])
    outline = tee.to_world(tee.OUTLINE, pose)
    gaps = tee.wall_gap(outline + 60 * pushes[:, None]).min(axis=1)
    is_outside = tee.wall_gap(tee.to_world(_STATIONS, pose)) < _AGENT_MARGIN
    cost = journeys / 70 + np.maximum(_BLOCK_MARGIN - gaps, 0) / 8 + 100 * is_outside
    return int(np.argmax(rng.gumbel(size=len(cost)) - cost))


def _go_round(state: State, station: int, speed: float) -> Iterator[NDArray]:
    """Heads at each step for the station in plain sight that leaves the shortest journey."""
    for _ in range(_PATIENCE):
        pose = state()[2:5]
        agent = tee.to_body(state()[:2], pose)
        offsets = _STATIONS - agent
        distances = np.hypot(*offsets.T)
        if distances[station] < 14:
            return
        room = tee.clearance(agent + _SIGHT_LINE * offsets).min(axis=0)
        is_hidden = room < min(tee.AGENT_RADIUS + 3, float(tee.clearance(agent)) - 1)
        # The way round counts for more than its length, so that the agent looks well ahead.
        ahead = np.argmin(distances + 1.5 * _ways_round(station, pose) + 1e6 * is_hidden)
        pace = min(speed, 0.1 + distances[station] / (2 * _PIXELS_PER_STEP))
        yield pace * _unit(offsets[ahead]) @ tee.rotation(pose[2])


def _push(state: State, station: int, rng: np.random.Generator) -> Iterator[NDArray]:
    """Pushes in a straight line, or stays at the contact and so keeps the block turning."""
    contact = _STATIONS[station] + (_STAND_OFF - tee.AGENT_RADIUS) * _INWARD[station]
    aim = contact + 25 * _INWARD[station] @ tee.rotation(rng.normal(0.0, 0.35))
    speed, follows = rng.uniform(0.1, 0.36), rng.random() < 0.6
    last_gap = -np.inf
    for step in range(rng.integers(6, 20)):
        agent, pose = state()[:2], state()[2:5]
        gap = tee.wall_gap(tee.to_world(tee.OUTLINE, pose)).min()
        has_slipped = step > 2 and tee.clearance(tee.to_body(agent, pose)) > _STAND_OFF
        if has_slipped or gap < min(_BLOCK_MARGIN, last_gap - 1):
            return
        last_gap = gap
        if follows or step == 0:
            heading = _unit(tee.to_world(aim, pose) - agent)
        yield speed * heading


def _miss(state: State, station: int, rng: np.random.Generator) -> Iterator[NDArray]:
    """Draws up just short of the block, then leaves along its side or backs away."""
    inward = _INWARD[station] @ tee.rotation(state()[4])
    for _ in range(3):
        room = tee.clearance(tee.to_body(state()[:2], state()[2:5])) - tee.AGENT_RADIUS
        yield inward * min(0.15, (room - 4) / tee.REACH)
    away = -inward @ tee.rotation(rng.uniform(-1.5, 1.5)) * rng.uniform(0.15, 0.35)
    for _ in range(rng.integers(2, 6)):
        yield away


def _wander(state: State, rng: np.random.Generator) -> Iterator[NDArray]:
    """Heads for any place in the arena, whether or not the block is in the way."""
    place, speed = rng.uniform(60, 452, size=2), rng.uniform(0.0, 0.45)
    for _ in range(rng.integers(4, 11)):
        yield speed * _unit(place - state()[:2])


def _unit(vector: NDArray) -> NDArray:
    return vector / max(float(np.hypot(*vector)), 1e-9)
