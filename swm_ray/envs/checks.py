"""Trying an environment for a few steps, so that a fault shows before any work is done."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.config.swm import DataConfig, SwmConfig
from swm_ray.envs import moments
from swm_ray.envs.actions import Actions
from swm_ray.envs.deadline import Overdue, interrupted_after
from swm_ray.envs.factories import Env
from swm_ray.envs.judge import Judge
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import build_env, hook
from swm_ray.envs.moments import Moment
from swm_ray.envs.rollouts import play
from swm_ray.envs.sources import noting_outputs
from swm_ray.envs.stream import Stream
from swm_ray.errors import InputError, RunError, describe
from swm_ray.log import notice

ANY_GROUP = "GROUP"  # in a metric's name, where the environment does not list its groups

_STEPS = 75
_AGENT_STEPS = 20
_EPISODES = 200


@contextmanager
def tried(config: RunConfig) -> Iterator[Env]:
    """The environment. Whatever its code raises becomes a refusal that says where."""
    try:
        with (
            interrupted_after(config.runtime.env_seconds),
            noting_outputs(config),
            build_env(config.env) as env,
        ):
            yield env
    except InputError:
        raise
    except (Overdue, RunError) as error:
        raise InputError(f"env.entry_point: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{_culprit(config, error)} failed its first check: {describe(error)}. Mend that code"
        ) from None


def _culprit(config: RunConfig, error: BaseException) -> str:
    """The setting that names the code which raised."""
    settings, called = config.flat(), {f.name for f in traceback.extract_tb(error.__traceback__)}
    for key in ("data.collector", "eval.success_rule"):
        if (name := settings.get(key)) and name.partition(":")[2] in called:
            return f"{key}: '{name}'"
    return f"env.entry_point: '{config.env.entry_point}'"


def check_acting(env: Env, config: DreamerConfig) -> dict[str, NDArray]:
    """Returns the `image` and `vector` of one observation."""
    layout = Layout.of(env.observation_space, env.action_space)
    stream, rng = Stream(env, layout, seed=0), np.random.default_rng(0)
    for _ in range(_AGENT_STEPS):
        stream.step(layout.random_action(rng))
    if layout.image_shape:
        _warn_if_blank(list(stream.drain()["image"]))
    elif config.env.frames == "auto":
        notice(f"'{config.env.name}' gives no frames, so Dreamer learns from its numbers")
    if layout.image_shape and config.atc.enabled:
        side = min(layout.image_shape[:2])
        if config.atc.shift >= side:
            raise InputError(
                f"atc.shift ({config.atc.shift}) must be less than the frame's side ({side})"
            )
    return {name: stream.latest[name] for name in ("image", "vector") if name in stream.latest}


def check_planning(env: Env, config: SwmConfig) -> tuple[dict[str, NDArray], list[str]]:
    """Returns one observation, and the names of the metrics that will judge the planner."""

    def require(holds: bool, need: str) -> None:
        if not holds:
            raise InputError(f"env.entry_point: '{config.env.entry_point}' needs {need}")

    Actions.of(env.action_space)
    data = config.data
    # A recorded data set has its own episodes, and any other must yield a training window.
    window = 1 if data.path else (config.dynamics.window_frames - 1) * config.dynamics.frameskip
    for index in range(min(data.episodes, _EPISODES)):
        if len(first := _moments(env, data, index, max(window, _STEPS))) > window:
            break
    else:
        raise InputError(
            f"'{config.env.name}' ended {index + 1} episodes in a row before the {window} steps of "
            "one training window. Set dynamics.frameskip=1 data.frame_stride=1, or give a "
            "data.collector that lasts longer"
        )
    seen = [moment for moment in first if "image" in moment.observation]
    start, end = seen[0], seen[-1]
    _warn_if_blank([moment.observation["image"] for moment in seen])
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
        for state in sample_task(np.random.default_rng(0)):
            require(sets_state(env, state), "reset() to go to options['state'], and info['state']")
    else:
        again = _moments(env, data, index, len(first) - 1)
        require(
            len(first) == len(again) and np.allclose(first[-1].state, again[-1].state),
            "to repeat an episode from the same seed and actions, because its goals are replayed. "
            "Draw all randomness from self.np_random, after super().reset(seed=seed)",
        )
    return start.observation, metrics


def _metric_names(env: Env, judge: Judge, start: Moment, end: Moment) -> list[str]:
    groups = [] if judge.group(start, end) is None else hook(env, "task_groups") or [ANY_GROUP]
    names = [f"final_{name}" for name in judge.errors(start, end)]
    names += [] if judge.solved(start, end) is None else ["success_rate"]
    folders = ["plan", *(f"plan/{group}" for group in groups)]
    return [f"{folder}/{name}" for folder in folders for name in names]


def _moments(env: Env, data: DataConfig, index: int, steps: int) -> list[Moment]:
    return [moment for _, moment in islice(play(env, data, 0, index), steps + 1)]


def _warn_if_blank(frames: list[NDArray]) -> None:
    if np.max(frames) <= 1:
        notice("warning: the first frames are black. Check the bounds of the image's space")


def takes_state(env: Env, state: NDArray) -> bool:
    with suppress(Exception):  # whatever an environment raises at an option that it lacks
        return sets_state(env, state)
    return False


def sets_state(env: Env, state: NDArray) -> bool:
    """Whether a reset to a state ends there, or at least much nearer than a plain reset does."""
    plain = moments.reset(env, 0).state
    if np.shape(state) != plain.shape:
        return False
    missed = np.linalg.norm(moments.reset(env, 0, state).state - state)
    return bool(missed <= 0.05 * np.linalg.norm(plain - state) + 1e-6)
