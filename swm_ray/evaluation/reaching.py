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
from swm_ray.report.frames import evenly_spaced
from swm_ray.seeds import derive_seed
from swm_ray.training.precision import device_name

if TYPE_CHECKING:
    from swm_ray.swm.model import WorldModel

_SUBGOALS_SHOWN = 8


def play_task(
    model: "WorldModel", env: Env, judge: Judge, task: Task, film: bool, terminal_too: bool = False
) -> tuple[Outcome, Attempt]:
    """With `terminal_too`, the same planner and seeds under the terminal cost are a baseline."""
    policy = model.policy()
    others = baselines(env, judge, task, policy.schedule)
    if terminal_too:
        attempt = Attempt(env, judge, task)
        made = _pursue(model.policy(cost="terminal"), attempt, task)
        others["terminal"] = _ending(attempt, len(made))
    attempt = Attempt(env, judge, task, film)
    replans = _pursue(policy, attempt, task)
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
        endings={"planner": _ending(attempt, len(replans)), **others},
        device=device_name(model.device),
        goal_steps=task.steps,
        cut_short=attempt.now.terminated and not replans[-1].solved,
    )
    return outcome, attempt


def subgoal_frames(attempt: Attempt, task: Task) -> list[NDArray]:
    """A subgoal is a latent, so it is shown by playing the actions that lead to it."""
    frames = []
    for number in evenly_spaced(len(attempt.subgoals), _SUBGOALS_SHOWN):
        (again := Attempt(attempt.env, attempt.judge, task)).act(attempt.subgoals[number])
        frames.append(again.now.observation["image"])
    return frames


def baselines(env: Env, judge: Judge, task: Task, schedule: list[int]) -> dict[str, Ending]:
    """With a planner's steps and checks. Idling needs zero to be a legal continuous action."""

    def ending(choose: Callable[[int], NDArray]) -> Ending:
        attempt = Attempt(env, judge, task)
        for made, steps in enumerate(schedule, 1):  # noqa: B007
            for action in choose(steps):
                attempt.step(action, look=False)
            if attempt.solved:
                break
        return _ending(attempt, made)

    actions = Actions.of(env.action_space)
    rng = np.random.default_rng(derive_seed(task.seed, "random"))
    endings = {"random": ending(lambda steps: actions.draw(rng, steps))}
    low, high = actions.bounds
    if not actions.choices and max(low) <= 0 <= min(high):
        endings["idle"] = ending(lambda steps: np.zeros((steps, len(low)), np.float32))
    return endings


def _pursue(policy: GoalPolicy, attempt: Attempt, task: Task) -> list[Replan]:
    """Success is judged where each plan's execution ends. Passing by the goal does not count."""
    policy.reset(task.goal.observation, derive_seed(task.seed, "planner"))
    replans = []
    for steps in policy.schedule:
        before = [*attempt.taken]
        for _ in range(steps):
            attempt.step(policy.act(attempt.now.observation), policy.looks)
            if attempt.now.terminated:
                break
        if (way := policy.plans[-1].subgoal) is not None:
            attempt.subgoals.append([*before, *way])
        distance = attempt.judge.distance(attempt.now, task.goal)
        replans.append(Replan.of(policy.plans[-1], attempt.solved, distance))
        if replans[-1].solved or attempt.now.terminated:
            break
    return replans


def _ending(attempt: Attempt, plans: int) -> Ending:
    errors = attempt.judge.errors(attempt.now, attempt.goal)
    return Ending(attempt.solved, errors, plans, attempt.passed)
