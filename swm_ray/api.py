"""The Python API. It needs no Ray, and imports torch only to load a model."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import is_url

if TYPE_CHECKING:
    from swm_ray.envs.factories import Env


def make_env(name: str | os.PathLike[str], *, trust_code: bool = False, **kwargs: Any) -> "Env":
    """The environment of a shipped card, of a card's path, or of a run folder's evaluation.

    `method` chooses whose form it takes. Other keywords are keys of the `env` section, or else
    arguments of the environment's class.
    """
    from swm_ray.config.methods import find_method
    from swm_ray.config.resolve import resolve
    from swm_ray.config.trust import require_trust, trusting
    from swm_ray.storage.run_folder import RunFolder

    name = os.fspath(name)
    is_run = is_url(name) or os.path.isfile(os.path.join(name, "state.json"))
    file = RunFolder.open(name).config_path if is_run else None
    card = None if is_run else name
    split = kwargs.pop("split", "eval")
    chosen = [("method", kwargs.pop("method"))] if "method" in kwargs else []
    with trusting(trust_code):
        keys = type(resolve(card, file, chosen).env).model_fields
        given = [(f"env.{k}" if k in keys else f"env.kwargs.{k}", v) for k, v in kwargs.items()]
        config = require_trust(resolve(card, file, chosen + given), file, ("env.",))
    return find_method(config.method).make_env(config, split)


def load(
    run: str | os.PathLike[str], *, trust_code: bool = False, **sections: Mapping[str, Any]
) -> Any:
    """A run's model or agent. Sections override its settings, as in `planner={"name": "cem"}`.

    It runs on a GPU if there is one, unless `runtime={"device": "cpu"}`. `trust_code` lets
    someone else's run import the models, planner and cost that it names.
    """
    from swm_ray.config.methods import find_method
    from swm_ray.config.resolve import revise
    from swm_ray.config.trust import require_trust, trusting
    from swm_ray.engine.inputs import warn_of_edits
    from swm_ray.engine.resume import trained_config
    from swm_ray.storage.run_folder import RunFolder

    with trusting(trust_code):
        folder = RunFolder.open(run)
        method = find_method(folder.config().method)
        stored = folder.config() if method.can_load(folder) else trained_config(folder)
        config = revise(stored, ("swm_ray.load", sections.items()))
        config = require_trust(config, folder.config_path, method.model_keys)

    warn_of_edits(folder, config)

    from swm_ray.training.precision import choose_device

    return method.load(folder, config, choose_device(config.runtime.device, "runtime.device"))
