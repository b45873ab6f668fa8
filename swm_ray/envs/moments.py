"""Stepping an environment for SWM: what is seen, and the true state behind it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import one_frame
from swm_ray.envs.actions import legal_copy
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env
from swm_ray.envs.frames import Framed, cameras_in
from swm_ray.envs.guard import is_shipped


class Moment(NamedTuple):
    """All arrays are copies, because an environment may keep them and change them."""

    observation: dict[str, NDArray]  # without the image, if it was not needed
    state: NDArray[np.float64]
    source: str  # of the state: info, observation or pixels
    ended: bool
    events: Mapping[str, bool]
    terminated: bool = False  # whether it ended for another reason than a time limit


@in_time()
def reset(env: Env, seed: int, state: NDArray | None = None) -> Moment:
    options = {} if state is None else {"options": {"state": np.array(state)}}
    return _moment(env, *env.reset(seed=seed, **options), ended=False)


@in_time()
def step(env: Env, action: Any, look: bool = True) -> Moment:
    """Unless asked to look, it saves the time of drawing where the environment allows."""
    action = legal_copy(env.action_space, action)
    # A user's subclass may have a `step` of its own, which must not be passed by.
    if not look and is_shipped(env) and hasattr(env, "step_unseen"):
        return _moment(env, {}, env.step_unseen(action), ended=False)
    if isinstance(env, Framed):
        env.blind = not look
    observation, _, terminated, truncated, info = env.step(action)
    moment = _moment(env, observation, info, bool(terminated or truncated))
    return moment._replace(terminated=bool(terminated))


def observed(moments: Sequence[Moment]) -> tuple[list[NDArray], NDArray, NDArray]:
    """Frames, proprioception and states, as they are stored. A state of pixels is left empty."""
    return (
        [moment.observation["image"] for moment in moments],
        np.array([moment.observation.get("proprio", ()) for moment in moments], np.float32),
        np.array([() if m.source == "pixels" else m.state.ravel() for m in moments], np.float32),
    )


def _moment(
    env: Env, observation: Mapping[str, Any], info: Mapping[str, Any], ended: bool
) -> Moment:
    if cameras := cameras_in(env):
        observation = {**observation, "image": one_frame([observation[c.name] for c in cameras])}
    seen = {key: np.array(observation[key]) for key in ("image", "proprio") if key in observation}
    if "proprio" in seen:
        seen["proprio"] = seen["proprio"].astype(np.float32).ravel()
    if (state := _numbers(info.get("state"))) is not None:
        source = "info"
    elif "proprio" in seen:
        state, source = seen["proprio"].astype(np.float64), "observation"
    else:
        state, source = seen["image"] / 255, "pixels"
    events = info.get("events")
    return Moment(seen, state, source, ended, dict(events) if isinstance(events, Mapping) else {})


def _numbers(value: Any) -> NDArray[np.float64] | None:
    try:
        return None if value is None else np.array(value, np.float64, ndmin=1)
    except (TypeError, ValueError):
        return None
