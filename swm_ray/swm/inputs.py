"""Observations and actions as users pass them to a model, checked and made tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from swm_ray.errors import InputError
from swm_ray.swm.dynamics.base import Dynamics

Observation = ArrayLike | Mapping[str, Any]
Earlier = Sequence[tuple[Observation, ArrayLike]]  # each with the actions that followed it


def as_mapping(observation: Observation) -> Mapping[str, Any]:
    if not isinstance(observation, Mapping):
        return {"image": observation}
    if "image" not in observation:
        raise InputError("An observation or goal that is a mapping needs the key 'image'")
    return observation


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


def recent(model: Dynamics, history: Earlier) -> tuple[list[Mapping[str, Any]], Tensor]:
    """The earlier observations that the model reads, and the actions [S, A] after them."""
    frameskip, history = model.config.frameskip, list(history)
    if not all(isinstance(step, tuple | list) and len(step) == 2 for step in history):
        raise InputError("history: needs pairs of an observation and the actions taken from it")
    history = history[max(0, len(history) - model.config.history + 1) :]
    past = [action_rows(model, taken, "history", frameskip, frameskip) for _, taken in history]
    seen = [as_mapping(earlier) for earlier, _ in history]
    return seen, torch.cat([model.action_bounds[:0], *past])
