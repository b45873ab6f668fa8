"""One planning episode, with random actions and no action on the same task."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.actions import Actions
from swm_ray.envs.factories import Env
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.outcomes import Ending, Outcome, Replan
from swm_ray.evaluation.tasks import Attempt, Task
from swm_ray.planning.policy import GoalPolicy
from swm_ray.seeds import derive_seed
from swm_ray.training.precision import device_name

if TYPE_CHECKING:
    from swm_ray.swm.model import WorldModel


def play_task(
    model: "WorldModel", env: Env, judge: Judge, task: Task, film: bool, terminal_too: bool = False
) -> tuple[Outcome, Attempt]:
    """With `terminal_too`, the same planner and seeds under the terminal cost are a baseline."""
    policy = model.policy()
    others = baselines(env, judge, task, policy.config.plans, policy.steps_per_plan)
    if terminal_too:
        attempt = Attempt(env, task)
        made = _pursue(model.policy(cost="terminal"), judge, attempt, task)
        others["terminal"] = _ending(judge, attempt, task, len(made))
    attempt = Attempt(env, task, film)
    replans = _pursue(policy, judge, attempt, task)
    start, goal = (
        [] if moment.source == "pixels" else moment.state.ravel().tolist()
        for moment in (task.start, task.goal)
    )
    outcome = Outcome(
        start=start,
        goal=goal,
        redrawn=task.redrawn,
        group=judge.group(task.start, task.goal),
        start_distance=judge.distance(task.start, task.goal),
        replans=replans,
        endings={"planner": _ending(judge, attempt, task, len(replans)), **others},
        device=device_name(model.device),
        goal_steps=task.steps,
        cut_short=attempt.now.ended and not replans[-1].solved,
    )
    return outcome, attempt


def baselines(env: Env, judge: Judge, task: Task, plans: int, steps: int) -> dict[str, Ending]:
    """With a planner's steps and checks. Idling needs zero to be a legal continuous action."""

    def ending(choose: Callable[[], NDArray]) -> Ending:
        attempt = Attempt(env, task)
        for made in range(1, plans + 1):  # noqa: B007
            attempt.act(choose())
            if judge.solved(attempt.now, task.goal):
                break
        return _ending(judge, attempt, task, made)

    actions = Actions.of(env.action_space)
    rng = np.random.default_rng(derive_seed(task.seed, "random"))
    endings = {"random": ending(lambda: actions.draw(rng, steps))}
    low, high = actions.bounds
    if not actions.choices and max(low) <= 0 <= min(high):
        endings["idle"] = ending(lambda: np.zeros((steps, len(low)), np.float32))
    return endings


def _pursue(policy: GoalPolicy, judge: Judge, attempt: Attempt, task: Task) -> list[Replan]:
    """Success is judged where each plan's execution ends. Passing by the goal does not count."""
    policy.reset(task.goal.observation, derive_seed(task.seed, "planner"))
    replans = []
    for _ in range(policy.config.plans):
        for _ in range(policy.steps_per_plan):
            attempt.step(policy.act(attempt.now.observation), policy.looks)
            if attempt.now.ended:
                break
        solved = judge.solved(attempt.now, task.goal)
        replans.append(Replan.of(policy.plans[-1], solved, judge.distance(attempt.now, task.goal)))
        if solved or attempt.now.ended:
            break
    return replans


def _ending(judge: Judge, attempt: Attempt, task: Task, plans: int) -> Ending:
    return Ending(judge.solved(attempt.now, task.goal), judge.errors(attempt.now, task.goal), plans)
