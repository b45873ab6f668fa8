"""The border to someone else's environment: what it is given, and what it must give back."""

import reprlib
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from swm_ray.envs.actions import legal_copy
from swm_ray.envs.factories import Env
from swm_ray.errors import InputError, RunError

_API = (
    "Gymnasium's API has reset(seed=, options=) return (obs, info), and step return "
    "(obs, reward, terminated, truncated, info), where info is a dict"
)
_LARGEST_REWARD = float(np.finfo(np.float32).max)  # that the replay can store


class Guarded(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Each step gets a legal action of its own, which the environment may keep or change."""

    def __init__(self, env: Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, **arguments: Any) -> Any:
        try:
            answer = self.env.reset(**arguments)
        except TypeError as error:
            if "reset() got an unexpected keyword argument" in str(error):
                raise _old_api(str(error)) from None
            raise
        if not _ends_in_info(answer, 2):
            raise _old_api("reset() does not return (obs, info)")
        return answer

    def step(self, action: Any) -> Any:
        try:
            answer = self.env.step(legal_copy(self.action_space, action))
        except ValueError as error:
            # The wrappers that gymnasium.make adds see the answer first.
            if "(expected 5, got 4)" in str(error) and _raised_by_gymnasium(error):
                raise _old_api("step() returns 4 values") from None
            raise
        if isinstance(answer, tuple | list) and len(answer) == 4:
            raise _old_api("step() returns 4 values")
        if not _ends_in_info(answer, 5):
            raise InputError(f"env.entry_point: step() returns {reprlib.repr(answer)}. {_API}")
        return answer


def is_shipped(env: Env) -> bool:
    return type(env).__module__.startswith("swm_ray.")


def guarded(env: Env) -> Env:
    return env if is_shipped(env) else Guarded(env)


def as_reward(reward: Any) -> float:
    """One finite number, which may come in an array or a tensor."""
    with suppress(TypeError, ValueError, RuntimeError):
        number = reward.item() if hasattr(reward, "item") else reward
        if not isinstance(number, str) and abs(float(number)) <= _LARGEST_REWARD:
            return float(number)
    shown = reward if isinstance(reward, float | np.floating) else reprlib.repr(reward)
    raise RunError(
        f"the environment gave a reward of {shown}. Dreamer needs one finite number at every step"
    )


def _ends_in_info(answer: Any, length: int) -> bool:
    fits = isinstance(answer, tuple | list) and len(answer) == length
    return fits and isinstance(answer[-1], Mapping)


def _raised_by_gymnasium(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("gymnasium.")


def _old_api(fault: str) -> InputError:
    return InputError(f"env.entry_point: {fault}, as in the old gym API. {_API}")
