"""The ball's analysis, in the caller's process."""

import os
from collections.abc import Mapping
from typing import Any

from swm_ray.config.trust import trusting
from swm_ray.dreamer.ball import analysis
from swm_ray.dreamer.env import build_agent_env
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.weights import load_agent
from swm_ray.engine.analysis import finished_config
from swm_ray.errors import InputError
from swm_ray.storage.finding import Finding
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.precision import choose_device


def ball(
    run: str | os.PathLike[str], *, trust_code: bool = False, **sections: Mapping[str, Any]
) -> Finding:
    """How well a Dreamer run's latent state holds the ball."""
    folder = RunFolder.open(run)
    with trusting(trust_code):
        config = finished_config(folder, None, ("analyses.ball", sections.items()))
    if not isinstance(config, DreamerConfig):
        raise InputError(f"{run}: is no Dreamer run. Its analyses take `analyses.study(run)`")
    agent = load_agent(folder, config, choose_device(config.runtime.device, "runtime.device"))
    with build_agent_env(config.env, "eval") as env:
        return analysis.ball(agent, env, config.analysis.steps, config.eval_seed)
