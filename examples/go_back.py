"""A collector for rounds: wander off, then plan the way back. From this folder:

swm-ray train --env pusht data.rounds=2 rounds.collector=go_back:go_back
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box


def go_back(
    space: Box,
    state: Callable[[], np.ndarray],
    rng: np.random.Generator,
    observation: Callable[[], Any],
    model: Any,
    away: int = 10,
) -> Iterator[np.ndarray]:
    policy = model.policy()
    policy.reset(observation())  # the first frame is the goal
    for _ in range(away):
        yield rng.uniform(space.low, space.high)
    while True:
        yield policy.act(observation())
