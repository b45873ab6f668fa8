"""The Python API. It needs no Ray, and imports torch only to load a model."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from swm_ray.errors import InputError

if TYPE_CHECKING:
    from swm_ray.envs.loading import Env
    from swm_ray.sparse.world_model import WorldModel


def make_env(name: str | os.PathLike[str], **kwargs: Any) -> "Env":
    """A shipped environment by name, or a card's by path. Keywords go to its constructor."""
    from swm_ray.config.resolve import resolve
    from swm_ray.envs.loading import build_env

    return build_env(resolve(os.fspath(name), settings=[("env.kwargs", kwargs)]).env)


def load(run: str | os.PathLike[str], **sections: Mapping[str, Any]) -> "WorldModel":
    """A run's trained model. Sections override its settings, as in `planner={"name": "cem"}`.

    It runs on a GPU if there is one, unless `runtime={"device": "cpu"}`.
    """
    from swm_ray.config.resolve import revise
    from swm_ray.data.run_folder import RunFolder

    folder = RunFolder.open(run)
    folder.require_trained()
    config = revise(folder.config(), ("swm_ray.load", sections.items()))

    import torch

    from swm_ray.weights import load_world_model

    on_gpu = config.runtime.device != "cpu" and torch.cuda.is_available()
    if config.runtime.device == "cuda" and not on_gpu:
        raise InputError("runtime.device is cuda, but torch finds no GPU. Use 'auto' or 'cpu'")
    return load_world_model(folder, config, torch.device("cuda" if on_gpu else "cpu"))
