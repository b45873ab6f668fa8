"""Trying an environment's episodes, goals and states before any work is done."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.components import Component
from swm_ray.config.data import DataConfig
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import sets_state, warn_if_blank
from swm_ray.envs.factories import Env
from swm_ray.envs.frames import cameras_in
from swm_ray.envs.loading import hook
from swm_ray.envs.moments import Moment
from swm_ray.envs.rollouts import BoundCollector, play
from swm_ray.errors import InputError
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.outcomes import ANY_GROUP
from swm_ray.log import notice
from swm_ray.report.frames import SHOWN_FRAMES, evenly_spaced
from swm_ray.swm.settings import SwmConfig

_STEPS = 75
_EPISODES = 200


def check_planning(env: Env, config: SwmConfig) -> tuple[list[dict[str, NDArray]], list[str]]:
    """Returns a few observations, and the names of the metrics that will judge the planner."""

    def require(holds: bool, need: str) -> None:
        if not holds:
            raise InputError(f"env.entry_point: '{config.env.entry_point}' needs {need}")

    Actions.of(env.action_space)
    data = config.data
    # A recorded data set has its own episodes, and any other must yield a training window.
    window = 1 if data.path else config.window_steps
    for index in range(min(data.episodes, _EPISODES)):
        if len(first := _moments(env, data, index, max(window, _STEPS))) > window:
            break
    else:
        raise InputError(
            f"'{config.env.name}' ended {index + 1} episodes in a row before the {window} steps of "
            "one training window. Set dynamics.frameskip=1 data.frame_stride=1, lower "
            f"{config.window_keys}, or give a data.collector that lasts longer"
        )
    seen = [moment for moment in first if "image" in moment.observation]
    start, end = seen[0], seen[-1]
    warn_if_blank([moment.observation["image"] for moment in seen])
    shape = start.observation["image"].shape
    if not cameras_in(env):  # which are checked as they are read
        shape = env.observation_space["image"].shape  # type: ignore[index]
    for moment in seen:
        image = moment.observation["image"]
        require(
            image.dtype == np.uint8 and image.shape == shape,
            f"uint8 {list(shape)} images, as its observation_space says, "
            f"not {image.dtype} {list(image.shape)}",
        )
        require(
            (moment.source, moment.state.shape) == (start.source, start.state.shape),
            "info['state'] of one shape from both reset() and step(), or from neither",
        )
        require(bool(np.isfinite(moment.state).all()), "states that are finite")
    require(
        "proprio" in start.observation or not config.dynamics.proprio,
        "numbers beside its image for dynamics.proprio. Set that to false",
    )
    metrics = _metric_names(env, Judge(env, config.eval), start, end)
    if sample_task := hook(env, "sample_task"):
        if config.eval.collector:
            notice(
                "warning: eval.collector has no effect, because the environment sets its own tasks"
            )
        for state in sample_task(np.random.default_rng(0)):
            require(sets_state(env, state), "reset() to go to options['state'], and info['state']")
    else:
        again = _moments(env, data, index, len(first) - 1)
        require(
            len(first) == len(again) and np.allclose(first[-1].state, again[-1].state),
            "to repeat an episode from the same seed and actions, because its goals are replayed. "
            "Draw all randomness from self.np_random, after super().reset(seed=seed)",
        )
        if policy := config.eval.policy:
            _try_collector(env, data, policy)
    if data.rounds and not {*config.rounds.policy.takes()} & {"model", "interest"}:
        _try_collector(env, data, config.rounds.policy)
    return [seen[n].observation for n in evenly_spaced(len(seen), SHOWN_FRAMES)], metrics


def _metric_names(env: Env, judge: Judge, start: Moment, end: Moment) -> list[str]:
    groups = [] if judge.group(start, end) is None else hook(env, "task_groups") or [ANY_GROUP]
    names = [f"final_{name}" for name in judge.errors(start, end)]
    names += [] if judge.solved(start, end) is None else ["success_rate", "success_rate_any_step"]
    folders = ["plan", *(f"plan/{group}" for group in groups)]
    return [f"{folder}/{name}" for folder in folders for name in names]


def _try_collector(env: Env, data: DataConfig, collector: Component) -> None:
    list(islice(play(env, data, 0, 0, False, BoundCollector(collector)), _STEPS))


def _moments(env: Env, data: DataConfig, index: int, steps: int) -> list[Moment]:
    return [moment for _, moment in islice(play(env, data, 0, index), steps + 1)]
