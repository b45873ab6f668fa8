"""Goal-reaching tasks. The true state judges an attempt, and is never shown to a planner."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.loading import Env
from swm_ray.errors import RunError
from swm_ray.seeds import derive_seed

_DRAWS = 100


class Task(NamedTuple):
    start: NDArray
    goal: NDArray
    redrawn: int  # draws before this one that were solved before any action
    seed: int


def draw_task(env: Env, seed: int, index: int) -> Task:
    """A task from a stream that no training episode draws on."""
    world: Any = env.unwrapped
    task_seed = derive_seed(seed, "task", index)
    rng = np.random.default_rng(task_seed)
    for redrawn in range(_DRAWS):
        start, goal = world.sample_task(rng)
        if not world.is_success(start, goal):
            return Task(start, goal, redrawn, task_seed % 2**31)
    raise RunError(f"{_DRAWS} tasks in a row were solved at the start. Check is_success()")


class Attempt:
    """One try at a task."""

    def __init__(self, env: Env, task: Task, film: bool = False) -> None:
        self.env, self.task = env, task
        self.world: Any = env.unwrapped
        # Copies, because an environment may keep the array that it is given, and move it.
        self.goal = _copy(env.reset(seed=task.seed, options={"state": np.array(task.goal)})[0])
        observation, info = env.reset(seed=task.seed, options={"state": np.array(task.start)})
        self.observation, self.state = _copy(observation), info["state"]
        self.frames = [self.observation["image"]] if film else []
        self.ended = False

    def act(self, actions: NDArray) -> dict[str, NDArray]:
        for action in actions:
            if self.ended:
                break
            observation, _, terminated, truncated, info = self.env.step(action)
            self.observation, self.state = _copy(observation), info["state"]
            self.ended = terminated or truncated
            if self.frames:
                self.frames.append(self.observation["image"])
        return self.observation

    @property
    def solved(self) -> bool:
        return bool(self.world.is_success(self.state, self.task.goal))

    @property
    def distance(self) -> float:
        return float(self.world.goal_distance(self.state, self.task.goal))


def _copy(observation: dict[str, Any]) -> dict[str, NDArray]:
    return {key: np.array(observation[key]) for key in ("image", "proprio") if key in observation}
