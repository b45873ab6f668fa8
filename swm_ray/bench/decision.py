"""A whole decision on PushT, from the new frame to the action, under either dynamics model."""

from itertools import count

import numpy as np
import torch

from swm_ray.bench.timing import Contender
from swm_ray.config.resolve import resolve
from swm_ray.planning.route import Route, RouteSizes
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.compact.compressor import Compressor, CompressorSizes
from swm_ray.swm.compact.proposal import LearnedProposal, ProposalSizes
from swm_ray.swm.dynamics.base import DynamicsSizes
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.settings import SwmConfig

_ACTIONS, _FRAME = 2, (224, 224, 3)


def untrained(config: SwmConfig, device: torch.device) -> WorldModel:
    """Time does not depend on the weights."""
    backbone, dynamics, width = Backbone(config.backbone), config.dynamics, config.compress.width
    codes = config.sae.latents, config.sae.top_k
    sizes = DynamicsSizes(backbone.patches, *codes, _ACTIONS, 0, None, width)
    route = config.route
    graph = RouteSizes(
        backbone.patches * codes[0], route.width, route.landmarks, route.neighbours, (1, 1)
    )
    read = *backbone.grid, *codes, config.compress.components, dynamics.frameskip * _ACTIONS
    proposed = ProposalSizes(width, dynamics.history, dynamics.frameskip, _ACTIONS, False)
    return WorldModel(
        backbone,
        SparseAutoencoder(backbone.width, *codes),
        dynamics.component.bind()(dynamics, sizes),
        config.planner,
        device,
        Route(graph),
        compressor=Compressor(config.compress, CompressorSizes(*read)),
        proposal=LearnedProposal(config.proposal, proposed),
    )


def decision(model: str, preset: str, device: torch.device) -> Contender:
    """At the whole horizon, which is the slowest, and with a goal that it has seen before."""
    settings = {"preset": preset, "dynamics.model": model, "planner.mpc.on_time": False}
    settings["planner.subgoals"] = False  # a plan to one is shorter, and so faster
    config = resolve("pusht", settings=settings.items())
    assert isinstance(config, SwmConfig)
    policy, numbers = untrained(config, device).policy(), count()
    frame = np.random.default_rng(0).integers(256, size=_FRAME, dtype=np.uint8)
    policy.reset(frame)

    def work() -> None:
        for _ in range(config.schedule[0]):
            frame[0, 0, :2] = divmod(next(numbers) % 2**16, 256)  # never seen before
            policy.act(frame)

    return Contender(work)
