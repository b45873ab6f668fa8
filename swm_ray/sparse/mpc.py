"""Receding-horizon control. An open-loop planner is the case of a single plan."""

from collections import deque
from collections.abc import Callable, Iterator

from numpy.typing import NDArray

from swm_ray.seeds import derive_seed
from swm_ray.sparse.world_model import Observation, Plan, WorldModel


def control(
    model: WorldModel,
    observation: Observation,
    goal: Observation,
    act: Callable[[NDArray], Observation],
    seed: int,
) -> Iterator[Plan]:
    """Plan, execute and yield, until the plans run out or the caller stops asking.

    `act` executes one model step's actions and returns what is seen afterwards. It is the only
    link to the world. The part of a plan that was not executed starts the next search.
    """
    frameskip = model.dynamics.config.frameskip
    executed = model.planner.executed_steps * frameskip
    history: deque[tuple[Observation, NDArray]] = deque(maxlen=model.dynamics.config.history - 1)
    remainder = None
    for index in range(model.planner.plans):
        plan = model.search(observation, goal, history, remainder, derive_seed(seed, index))
        for first in range(0, executed, frameskip):
            actions = plan.actions[first : first + frameskip]
            history.append((observation, actions))
            observation = act(actions)
        remainder = plan.actions[executed:] if executed < len(plan.actions) else None
        yield plan
