"""Models as bundles: tensors in a safetensors file, and their settings in the manifest."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from swm_ray.buckets.path import AnyPath
from swm_ray.cameras import as_cameras
from swm_ray.log import notice
from swm_ray.planning.route import Route, RouteSizes
from swm_ray.storage.bundle import has_bundle
from swm_ray.storage.files import DamagedError
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.compact.compressor import Compressor, CompressorSizes
from swm_ray.swm.compact.proposal import LearnedProposal, ProposalSizes
from swm_ray.swm.compact.robust import RobustEncoder
from swm_ray.swm.compact.settings import CompressConfig, ProposalConfig, RobustConfig, SubgoalConfig
from swm_ray.swm.compact.subgoals import Subgoals, SubgoalSizes
from swm_ray.swm.decoder import ImageDecoder
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes
from swm_ray.swm.interpret.settings import DecoderConfig
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.settings import DynamicsConfig, SwmConfig
from swm_ray.training.tensors import load_weights

Model = TypeVar("Model", bound=nn.Module)

_BUILDERS: dict[type, Callable[[dict[str, Any]], nn.Module]] = {
    SparseAutoencoder: lambda stored: SparseAutoencoder(**stored),
    Route: lambda stored: Route(RouteSizes(**stored)),
    Compressor: lambda stored: Compressor(
        CompressConfig(**stored["config"]), CompressorSizes(**stored["sizes"])
    ),
    LearnedProposal: lambda stored: LearnedProposal(
        ProposalConfig(**stored["config"]), ProposalSizes(**stored["sizes"])
    ),
    RobustEncoder: lambda stored: RobustEncoder(
        RobustConfig(**stored["config"]),
        CompressConfig(**stored["compress"]),
        CompressorSizes(**stored["sizes"]),
    ),
    Subgoals: lambda stored: Subgoals(
        SubgoalConfig(**stored["config"]), SubgoalSizes(**stored["sizes"])
    ),
    ImageDecoder: lambda stored: ImageDecoder(
        DecoderConfig(**stored["config"]), stored["grid"], stored["width"], stored.get("views", 1)
    ),
}


def load_model(path: AnyPath, kind: type[Model]) -> Model:
    return load_weights(path, _BUILDERS[kind])


class StoredBackbone(NamedTuple):
    """Code is named by the run's config, whose names are vetted, and never by a manifest."""

    path: AnyPath
    config: BackboneConfig

    def load(self) -> Backbone:
        def rename(key: str) -> str:
            return f"network.{key}" if key.startswith("vit.") else key  # as 0.1.0 stored it

        def build(stored: dict[str, Any]) -> Backbone:
            return Backbone(self.config, as_cameras(stored.get("cameras", ())))

        return load_weights(self.path, build, rename)


def load_dynamics(path: AnyPath, config: DynamicsConfig) -> Dynamics:
    build = config.component.bind()
    return load_weights(path, lambda stored: build(config, DynamicsSizes(**stored["sizes"])))


def load_world_model(run: RunFolder, config: SwmConfig, device: torch.device) -> WorldModel:
    """A run that has stopped after its SAE has neither dynamics nor a route."""
    for component in config.planner.plug_ins():
        component.bind()
    trained = "dynamics" in run.finished or has_bundle(run.weights("dynamics"))

    def optional(name: str, kind: type[Model]) -> Model | None:
        made = name in run.finished or has_bundle(run.weights(name))
        return load_model(run.weights(name), kind) if made else None

    if compressor := optional("compress", Compressor):
        compressor.stand_in = optional("robust", RobustEncoder)
    return WorldModel(
        StoredBackbone(run.weights("backbone"), config.backbone).load(),
        load_model(run.weights("sae"), SparseAutoencoder) if config.dynamics.sparse else None,
        load_dynamics(run.weights("dynamics"), config.dynamics) if trained else None,
        config.planner,
        device,
        optional("route", Route) if trained else None,
        _load_decoder(run.weights("decoder")),
        config.eval.budget,
        compressor,
        optional("proposal", LearnedProposal),
        config.precision,
        optional("subgoals", Subgoals),
    )


def _load_decoder(path: AnyPath) -> ImageDecoder | None:
    """No plan needs one, so a damaged one stops nothing else."""
    try:
        return load_model(path, ImageDecoder) if has_bundle(path) else None
    except DamagedError:
        notice(f"warning: {path} is damaged. `swm-ray analyse` makes it again")
        return None
