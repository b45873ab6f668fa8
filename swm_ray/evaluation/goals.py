"""Where the goals of a run's evaluation come from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.excerpts import Excerpts
from swm_ray.engine.collect import held_out
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import takes_state
from swm_ray.envs.factories import Env
from swm_ray.envs.loading import hook
from swm_ray.envs.rollouts import BoundCollector
from swm_ray.evaluation.tasks import Approach, Draw, Goals, replayed_goals, sampled_goals
from swm_ray.storage.run_folder import RunFolder


def choose_goals(run: RunFolder, config: Any, env: Env) -> tuple[Goals, str]:
    """The first source that the environment allows, and a description of it."""
    if hook(env, "sample_task"):
        return sampled_goals(env), "sampled by the environment"
    data, steps = config.data, config.eval.goal_steps
    if data.path and not config.eval.collector:
        shortest = Excerpts(run.excerpts_path, 1, "dynamics.frameskip")
        if takes_recorded_goals(env, shortest[len(shortest) - 1].states[-1]):
            model_steps = -(-steps // shortest.store.stride)
            excerpts = Excerpts(run.excerpts_path, model_steps, "eval.goal_steps")
            source = f"{steps} steps of held-out recorded episodes"
            return _recorded_goals(excerpts, Actions.of(env.action_space), steps), source
    episodes = np.flatnonzero(held_out(run, config))
    collector = BoundCollector(config.eval.policy or data.policy)
    source = f"{steps} steps of held-out {collector.component.name} episodes"
    return replayed_goals(env, data, config.seed, episodes, steps, collector), source


def takes_recorded_goals(env: Env, state: NDArray) -> bool:
    """Whether it has no tasks of its own, and can be reset to this state of a recording."""
    return not hook(env, "sample_task") and takes_state(env, state)


def _recorded_goals(excerpts: Excerpts, actions: Actions, steps: int) -> Goals:
    def ends(draw: Draw) -> tuple[Approach, Approach]:
        excerpt = excerpts[draw.one_of(len(excerpts))]
        start = Approach(draw.seed, excerpt.states[0].astype(np.float64))
        return start, start._replace(actions=actions.from_rows(excerpt.actions[:steps]))

    return ends
