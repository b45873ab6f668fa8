"""The Python API. It needs no Ray, and imports torch only to load a model."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swm_ray.agent import Agent
    from swm_ray.envs.factories import Env
    from swm_ray.sparse.world_model import WorldModel


def make_env(name: str | os.PathLike[str], *, trust_code: bool = False, **kwargs: Any) -> "Env":
    """The environment of a shipped card, of a card's path, or of a run folder's evaluation.

    `method` chooses whose form it takes. Other keywords
    are keys of the `env` section, or else arguments of the environment's class.
    """
    from swm_ray.config.resolve import resolve
    from swm_ray.data.run_folder import RunFolder
    from swm_ray.envs.loading import build_env
    from swm_ray.trust import require_trust

    name = os.fspath(name)
    is_run = os.path.isfile(os.path.join(name, "state.json"))
    file = RunFolder.open(name).config_path if is_run else None
    card = None if is_run else name
    split = kwargs.pop("split", "eval")
    chosen = [("method", kwargs.pop("method"))] if "method" in kwargs else []
    keys = type(resolve(card, file, chosen).env).model_fields
    settings = [(f"env.{k}" if k in keys else f"env.kwargs.{k}", v) for k, v in kwargs.items()]
    config = require_trust(resolve(card, file, chosen + settings), file, trust_code)
    return build_env(config.env, split)


def load(
    run: str | os.PathLike[str], *, trust_code: bool = False, **sections: Mapping[str, Any]
) -> "WorldModel | Agent":
    """A run's model or agent. Sections override its settings, as in `planner={"name": "cem"}`.

    It runs on a GPU if there is one, unless `runtime={"device": "cpu"}`. No model needs a user's
    code, so a run loads with or without `trust_code`.
    """
    from swm_ray.config.resolve import revise
    from swm_ray.data.run_folder import RunFolder

    folder = RunFolder.open(run)
    config = revise(folder.trained_config(), ("swm_ray.load", sections.items()))

    from swm_ray.precision import choose_device
    from swm_ray.weights import load_agent, load_world_model

    device = choose_device(config.runtime.device, "runtime.device")
    if config.method == "swm":
        return load_world_model(folder, config, device)
    return load_agent(folder, config, device)
