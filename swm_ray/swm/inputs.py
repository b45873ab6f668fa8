"""Observations and actions as users pass them to a model, checked and made tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from swm_ray.cameras import (
    Camera,
    Cameras,
    joined_shape,
    one_frame,
    resized,
    same_camera,
    separate_views,
)
from swm_ray.config.section import flatten
from swm_ray.errors import InputError
from swm_ray.swm.dynamics.base import Dynamics

Observation = ArrayLike | Mapping[str, Any]
Earlier = Sequence[tuple[Observation, ArrayLike]]  # each with the actions that followed it


def as_mapping(
    observation: Observation, cameras: Cameras = (), rest: ArrayLike | None = None
) -> Mapping[str, Any]:
    """With all cameras as one `image`. The frame `rest` supplies those that a goal leaves out,
    and `shown` then says of each camera whether it was given.
    """
    if not isinstance(observation, Mapping):
        return {"image": observation}
    if not cameras or _is_whole(observation.get("image"), cameras):
        if "image" not in observation:
            raise InputError("An observation or goal that is a mapping needs the key 'image'")
        return observation
    nested = observation.get("image")
    given = flatten({**observation, **(nested if isinstance(nested, Mapping) else {})})
    found = [next((given[k] for k in given if same_camera(k, c.name)), None) for c in cameras]
    found = [given.get(camera.name, view) for camera, view in zip(cameras, found, strict=True)]
    shown = [view is not None for view in found]
    if not (any(shown) if rest is not None else all(shown)):
        raise InputError(
            f"This run has the cameras {', '.join(camera.name for camera in cameras)}. An "
            f"observation needs all, and a goal at least one. This one has: {', '.join(given)}"
        )
    others = found if rest is None else separate_views(np.asarray(rest), cameras)
    views = [
        _as_view(other if view is None else view, camera)
        for view, other, camera in zip(found, others, cameras, strict=True)
    ]
    return {**observation, "image": one_frame(views), "shown": shown}


def _is_whole(image: Any, cameras: Cameras) -> bool:
    return not isinstance(image, Mapping) and np.shape(image)[:2] == joined_shape(cameras)


def _as_view(given: Any, camera: Camera) -> NDArray[np.uint8]:
    view = np.asarray(given)
    if view.dtype != np.uint8 or view.shape[2:] != (3,) or not view.size:
        raise InputError(
            f"'{camera.name}' must be uint8 [height, width, 3], not {view.dtype} {list(view.shape)}"
        )
    return resized(view, (camera.height, camera.width))


def proprio_of(model: Dynamics, parts: Sequence[Mapping[str, Any]]) -> Tensor:
    """In the environment's units: [T, proprio], which is zero wide if the model reads none."""
    if not model.config.proprio:
        return model.action_bounds.new_zeros(len(parts), 0)
    width = model.sizes.proprio
    if any(np.shape(part.get("proprio", ())) != (width,) for part in parts):
        raise InputError(
            "This run was trained with proprioception. Pass observations and the goal as "
            f"mappings with an 'image' and a 'proprio' of {width} numbers"
        )
    proprio = np.array([part["proprio"] for part in parts], dtype=np.float32)
    return torch.from_numpy(proprio).to(model.action_bounds.device)


def action_rows(model: Dynamics, actions: ArrayLike, name: str, fewest: int, most: int) -> Tensor:
    """[S, A], with discrete actions one-hot."""
    array, width = np.array(actions, dtype=np.float32), model.sizes.action
    if (first := model.sizes.first_choice) is not None:
        array = np.equal.outer(array, first + np.arange(width)).astype(np.float32)
        if array.ndim != 2 or not array.any(axis=1).all():
            raise InputError(f"{name} needs a list of actions from {first} to {first + width - 1}")
    fits = array.ndim == 2 and array.shape[1] == width and fewest <= len(array) <= most
    if not fits or not np.isfinite(array).all():
        rows = most if fewest == most else f"{fewest} to {most}"
        raise InputError(
            f"{name} needs {rows} finite actions of width {width}, not {list(array.shape)}"
        )
    return torch.from_numpy(array).to(model.action_bounds.device)


def for_env(model: Dynamics, actions: Tensor) -> NDArray:
    """[S, A] as `env.step` takes them: discrete ones as integers [S]."""
    first = model.sizes.first_choice
    return (actions if first is None else actions.argmax(1) + first).cpu().numpy().copy()


def candidate_rows(model: Dynamics, actions: ArrayLike | Tensor) -> Tensor:
    """[N, S, A], with its gradient. Discrete actions may also come as integers [N, S]."""
    rows = actions if isinstance(actions, Tensor) else torch.from_numpy(np.array(actions))
    width, frameskip, first = model.sizes.action, model.config.frameskip, model.sizes.first_choice
    if first is not None and rows.ndim == 2 and not rows.is_floating_point():
        if not ((first <= rows) & (rows < first + width)).all():
            raise InputError(f"actions must go from {first} to {first + width - 1}")
        rows = functional.one_hot(rows.long() - first, width)
    if rows.ndim != 3 or rows.shape[2] != width or rows.shape[1] % frameskip or not rows.numel():
        raise InputError(
            f"actions must be [N, steps, {width}], with steps a multiple of dynamics.frameskip "
            f"({frameskip}), not {list(rows.shape)}"
        )
    return rows.to(model.action_bounds)


def recent(
    model: Dynamics, history: Earlier, cameras: Cameras
) -> tuple[list[Mapping[str, Any]], Tensor]:
    """The earlier observations that the model reads, and the actions [S, A] after them."""
    frameskip, history = model.config.frameskip, list(history)
    if not all(isinstance(step, tuple | list) and len(step) == 2 for step in history):
        raise InputError("history: needs pairs of an observation and the actions taken from it")
    history = history[max(0, len(history) - model.config.history + 1) :]
    past = [action_rows(model, taken, "history", frameskip, frameskip) for _, taken in history]
    seen = [as_mapping(earlier, cameras) for earlier, _ in history]
    return seen, torch.cat([model.action_bounds[:0], *past])
