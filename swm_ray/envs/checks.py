"""Trying an environment for a few steps, so that a fault shows before any work is done."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.run import RunConfig
from swm_ray.envs import moments
from swm_ray.envs.deadline import Overdue, interrupted_after
from swm_ray.envs.factories import Env
from swm_ray.envs.sources import noting_outputs
from swm_ray.errors import InputError, RunError, describe
from swm_ray.log import notice


@contextmanager
def tried(config: RunConfig, make: Callable[[Any], Env]) -> Iterator[Env]:
    """The environment. Whatever its code raises becomes a refusal that says where."""
    try:
        with (
            interrupted_after(config.runtime.env_seconds),
            noting_outputs(config),
            make(config) as env,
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
    called = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
    for component in config.plug_ins():
        if component.shipped.get(component.name, component.name).partition(":")[2] in called:
            return f"{component.key}: '{component.name}'"
    return f"env.entry_point: '{config.env.entry_point}'"


def warn_if_blank(frames: list[NDArray]) -> None:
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
