"""Models as bundles: tensors in a safetensors file, and their settings in the manifest."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from swm_ray.agent import Agent, sizes_of
from swm_ray.config.analysis import DecoderConfig
from swm_ray.config.dreamer import AgentConfig, DreamerConfig
from swm_ray.config.swm import BackboneConfig, DynamicsConfig, SwmConfig
from swm_ray.data.bundle import read_bundle, write_bundle
from swm_ray.data.files import DamagedError
from swm_ray.data.run_folder import RunFolder
from swm_ray.dreamer.model import Dreamer
from swm_ray.envs.layout import Layout
from swm_ray.log import notice
from swm_ray.sparse.backbone import Backbone
from swm_ray.sparse.decoder import ImageDecoder
from swm_ray.sparse.dynamics import Dynamics, Sizes
from swm_ray.sparse.route import Route, RouteSizes
from swm_ray.sparse.sae import SparseAutoencoder
from swm_ray.sparse.world_model import WorldModel

Model = TypeVar("Model", Backbone, SparseAutoencoder, Dynamics, Route, ImageDecoder)

_TENSORS = "tensors.safetensors"


def save_tensors(path: Path, tensors: dict[str, Tensor], **facts: Any) -> None:
    with write_bundle(path) as draft:
        draft.facts.update(facts)
        on_cpu = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        save_file(on_cpu, draft.folder / _TENSORS)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    facts = read_bundle(path)
    return load_file(path / _TENSORS), facts


def save_model(path: Path, model: nn.Module, **facts: Any) -> None:
    save_tensors(path, model.state_dict(), settings=_settings(model), **facts)


def load_model(path: Path, kind: type[Model]) -> Model:
    tensors, facts = load_tensors(path)
    settings = facts["settings"]
    model: Any
    with torch.random.fork_rng(devices=[]):  # the caller's random stream stays where it was
        if kind is Backbone:
            model = Backbone(BackboneConfig(**settings))
        elif kind is Dynamics:
            model = Dynamics(DynamicsConfig(**settings["config"]), Sizes(**settings["sizes"]))
        elif kind is Route:
            model = Route(RouteSizes(**settings))
        elif kind is ImageDecoder:
            config = DecoderConfig(**settings["config"])
            model = ImageDecoder(config, settings["grid"], settings["width"])
        else:
            model = SparseAutoencoder(**settings)
    model.load_state_dict(tensors)
    return model.requires_grad_(False).eval()


def load_world_model(run: RunFolder, config: SwmConfig, device: torch.device) -> WorldModel:
    sparse = config.dynamics.sparse
    return WorldModel(
        load_model(run.weights("backbone"), Backbone),
        load_model(run.weights("sae"), SparseAutoencoder) if sparse else None,
        load_model(run.weights("dynamics"), Dynamics),
        config.planner,
        device,
        load_model(run.weights("route"), Route),
        _load_decoder(run.weights("decoder")),
    )


def _load_decoder(path: Path) -> ImageDecoder | None:
    """No plan needs one, so a damaged one stops nothing else."""
    try:
        return load_model(path, ImageDecoder) if path.exists() else None
    except DamagedError:
        notice(f"warning: {path} is damaged. `swm-ray analyse` makes it again")
        return None


def save_agent(path: Path, agent: Agent, **facts: Any) -> None:
    settings = {"config": agent.model.config.model_dump(), "layout": agent.layout.to_json()}
    save_tensors(path, agent.model.state_dict(), settings=settings, **facts)


def load_agent(run: RunFolder, config: DreamerConfig, device: torch.device) -> Agent:
    tensors, facts = load_tensors(run.weights("agent"))
    layout = Layout.from_json(facts["settings"]["layout"])
    with torch.random.fork_rng(devices=[]):
        model = Dreamer(AgentConfig(**facts["settings"]["config"]), sizes_of(layout))
    model.load_state_dict(tensors)
    return Agent(model.requires_grad_(False).to(device), layout, config.eval.actions == "sample")


def _settings(model: nn.Module) -> dict[str, Any]:
    if isinstance(model, Backbone):
        return model.config.model_dump()
    if isinstance(model, Dynamics):
        return {"config": model.config.model_dump(), "sizes": asdict(model.sizes)}
    if isinstance(model, Route):
        return asdict(model.sizes)
    if isinstance(model, ImageDecoder):
        return {"config": model.config.model_dump(), "grid": model.grid, "width": model.width}
    assert isinstance(model, SparseAutoencoder)
    return {"width": len(model.pre_bias), "latents": model.latents, "top_k": model.top_k}
