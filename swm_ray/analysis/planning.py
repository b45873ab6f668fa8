"""One planning episode, with the random-action baseline on the same task."""

from typing import Any

import numpy as np

from swm_ray.analysis.outcomes import Outcome, Replan
from swm_ray.envs.loading import Env
from swm_ray.envs.tasks import Attempt, Task
from swm_ray.precision import device_name
from swm_ray.seeds import derive_seed
from swm_ray.sparse.mpc import control
from swm_ray.sparse.world_model import WorldModel


def play_task(model: WorldModel, env: Env, task: Task, film: bool) -> tuple[Outcome, Attempt]:
    """Success is judged where each plan's execution ends. Passing by the goal does not count."""
    steps = model.planner.executed_steps * model.dynamics.config.frameskip
    baseline = random_attempt(env, task, model.planner.plans, steps)
    attempt = Attempt(env, task, film)
    start_distance, replans = attempt.distance, []
    seed = derive_seed(task.seed, "planner")
    for plan in control(model, attempt.observation, attempt.goal, attempt.act, seed):
        replans.append(
            Replan(attempt.solved, attempt.distance, plan.seconds, plan.token_ops, plan.flops)
        )
        if attempt.solved or attempt.ended:
            break
    start, goal = (np.ravel(state).tolist() for state in (task.start, task.goal))
    device = device_name(model.device)
    return Outcome(start, goal, task.redrawn, start_distance, replans, *baseline, device), attempt


def random_attempt(env: Env, task: Task, plans: int, steps: int) -> tuple[bool, float]:
    """Whether uniform actions solve a task with a planner's steps and checks, and how near."""
    attempt = Attempt(env, task)
    rng = np.random.default_rng(derive_seed(task.seed, "random"))
    space: Any = env.action_space
    for _ in range(plans):
        attempt.act(rng.uniform(space.low, space.high, (steps, *space.shape)).astype(np.float32))
        if attempt.solved:
            break
    return attempt.solved, attempt.distance
