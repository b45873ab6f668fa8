"""An agent as a bundle."""

from typing import Any

import torch

from swm_ray.buckets.path import AnyPath
from swm_ray.dreamer.agent import DreamerAgent, sizes_of
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.settings import AgentConfig, DreamerConfig
from swm_ray.envs.layout import Layout
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.tensors import load_weights, save_tensors


def save_agent(path: AnyPath, agent: DreamerAgent, **facts: Any) -> None:
    """Without the auxiliary losses, so that an agent loads without their code."""
    config = agent.model.config.model_dump(exclude={"model": {"losses"}})
    state = {k: v for k, v in agent.model.state_dict().items() if not k.startswith("losses.")}
    save_tensors(
        path, state, settings={"config": config, "layout": agent.layout.to_json()}, **facts
    )


def load_agent(run: RunFolder, config: DreamerConfig, device: torch.device) -> DreamerAgent:
    stored = read_bundle(path := run.weights("agent"))["settings"]
    layout = Layout.from_json(stored["layout"])
    # The auxiliary losses have no weights here, and a manifest never names code that runs.
    stored["config"]["model"] |= {"losses": {}, "thumbnail_weight": 0, "stored_states": False}
    model = load_weights(path, lambda _: Dreamer(AgentConfig(**stored["config"]), sizes_of(layout)))
    return DreamerAgent(model.to(device), layout, config.eval.actions == "sample")
