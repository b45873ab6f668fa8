"""Goal-reaching tasks. The true state judges an attempt, and is never shown to a planner."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.data import DataConfig
from swm_ray.envs import moments
from swm_ray.envs.factories import Env
from swm_ray.envs.loading import hook
from swm_ray.envs.moments import Moment
from swm_ray.envs.rollouts import BoundCollector, play, reset_seed
from swm_ray.errors import RunError
from swm_ray.evaluation.judge import Judge
from swm_ray.seeds import derive_seed

_DRAWS = 100


class Approach(NamedTuple):
    """How to bring an environment to a moment: a seeded reset, perhaps to a state, then actions."""

    seed: int
    state: NDArray | None
    actions: Sequence[Any] | NDArray = ()

    def follow(self, env: Env) -> Moment:
        moment = moments.reset(env, self.seed, self.state)
        for step, action in enumerate(self.actions, 1):
            moment = moments.step(env, action, look=step == len(self.actions))
            if moment.ended:
                break
        return moment


class Draw(NamedTuple):
    """The chance in one task."""

    rng: np.random.Generator
    seed: int  # for a reset
    order_seed: int  # shared by all tasks
    turn: int | None  # the task's number, unless its first draw was no use

    def one_of(self, count: int) -> int:
        """Tasks take turns, because two that pick the same source may be the same task."""
        if self.turn is None:
            return int(self.rng.integers(count))
        return int(np.random.default_rng(self.order_seed).permutation(count)[self.turn % count])


Goals = Callable[[Draw], tuple[Approach, Approach]]  # to the start, and to the goal


class Task(NamedTuple):
    route: Approach  # to the start
    start: Moment
    goal: Moment
    steps: int  # of the actions that led from the one to the other, if any did
    redrawn: int  # draws before this one that were solved before any action
    seed: int


def sampled_goals(env: Env) -> Goals:
    """The environment's own, from a stream that no training episode draws on."""

    def ends(draw: Draw) -> tuple[Approach, Approach]:
        start, goal = map(np.array, hook(env, "sample_task")(draw.rng))
        return Approach(draw.seed, start), Approach(draw.seed, goal)

    return ends


def replayed_goals(
    env: Env,
    data: DataConfig,
    data_seed: int,
    episodes: NDArray[np.int64],
    steps: int,
    collector: BoundCollector | None = None,
) -> Goals:
    """Two moments `steps` apart in one of the episodes, or the ends of one that ends sooner.

    The episode is played again from its seed, so this needs neither a store nor a settable state,
    and it can go on past `data.steps`.
    """
    stride = data.frame_stride
    data = data.model_copy(update={"steps": max(data.steps, -(-steps // stride) * stride)})

    def ends(draw: Draw) -> tuple[Approach, Approach]:
        index = int(episodes[draw.one_of(len(episodes))])
        _, *actions = (action for action, _ in play(env, data, data_seed, index, False, collector))
        del actions[len(actions) // stride * stride :]  # as it was stored
        first = int(draw.rng.integers(max(0, len(actions) - steps) + 1))
        seed = reset_seed(data_seed, index)
        return Approach(seed, None, actions[:first]), Approach(seed, None, actions[: first + steps])

    return ends


def draw_task(env: Env, goals: Goals, judge: Judge, seed: int, index: int) -> Task:
    task_seed = derive_seed(seed, "task", index)
    draw = Draw(
        np.random.default_rng(task_seed), task_seed % 2**31, derive_seed(seed, "order"), index
    )
    for redrawn in range(_DRAWS):
        to_start, to_goal = goals(draw._replace(turn=None) if redrawn else draw)
        start, goal = to_start.follow(env), to_goal.follow(env)
        solved = judge.solved(start, goal)
        if not (np.array_equal(start.state, goal.state) if solved is None else solved):
            steps = len(to_goal.actions) - len(to_start.actions)
            return Task(to_start, start, goal, steps, redrawn, draw.seed)
    raise RunError(
        f"{_DRAWS} tasks in a row were solved at the start. Check the success rule, and that "
        "actions change the state"
    )


class Attempt:
    """One try at a task. It has a budget of its own, so it goes on past a time limit."""

    def __init__(self, env: Env, judge: Judge, task: Task, film: bool = False) -> None:
        self.env, self.judge, self.goal, self.now = env, judge, task.goal, task.route.follow(env)
        self.frames = [self.now.observation["image"]] if film else []
        self.taken: list[Any] = []
        self.subgoals: list[list[Any]] = []  # for each, all the actions from the task's start
        self.passed = False  # whether the rule has held after any step

    @property
    def solved(self) -> bool | None:
        return self.judge.solved(self.now, self.goal)

    def act(self, actions: Sequence[Any] | NDArray) -> None:
        for step, action in enumerate(actions, 1):
            self.step(action, look=step == len(actions))

    def step(self, action: Any, look: bool) -> None:
        if not self.now.terminated:
            look = look or bool(self.frames) or self.now.source == "pixels"
            self.now = moments.step(self.env, action, look)
            self.taken.append(action)
            self.passed = self.passed or bool(self.solved)
            if self.frames:
                self.frames.append(self.now.observation["image"])
