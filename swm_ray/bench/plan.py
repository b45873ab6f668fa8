"""`bench plan`: one CEM iteration against DINO-WM's procedure, and a whole decision."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from swm_ray.bench.decision import decision
from swm_ray.bench.plain_plan import plain_costs
from swm_ray.bench.results import Request, Result
from swm_ray.bench.timing import Contender, prepare_host, race
from swm_ray.config.resolve import resolve
from swm_ray.planning.costs import TerminalCost
from swm_ray.planning.planners import Problem, Scorer, cross_entropy_method
from swm_ray.planning.settings import CemConfig
from swm_ray.sparse.codes import select_top_k
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.dynamics.base import DynamicsSizes
from swm_ray.swm.dynamics.rollout import Frame
from swm_ray.swm.dynamics.vit import Latent, VitDynamics
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.scoring import RolloutCost
from swm_ray.swm.settings import DynamicsConfig, SwmConfig
from swm_ray.training.precision import autocast

_ACTIONS = _PROPRIO = 2  # Wall's
_CPU_TOKENS = 800  # a frame's patches, over all candidates: four at the paper's sizes


def measure(request: Request) -> Result:
    host, config = prepare_host(request), resolve("wall", settings=[("preset", request.preset)])
    assert isinstance(config, SwmConfig)
    device, planner = torch.device(host.device), config.planner
    backbone, count = Backbone(config.backbone), planner.cem.samples
    if host.device == "cpu":
        count = min(count, max(2, _CPU_TOKENS // backbone.patches))
    cem = CemConfig(samples=count, elites=max(1, count // 10), iterations=1)
    torch.manual_seed(0)

    def model(regime: str, **changes: object) -> VitDynamics:
        settings = DynamicsConfig.model_validate(
            {**dict(config.dynamics), "regime": regime, **changes}
        )
        channels = config.sae.latents if settings.sparse else backbone.width
        top_k = config.sae.top_k if settings.sparse else None
        sizes = DynamicsSizes(backbone.patches, channels, top_k, _ACTIONS, _PROPRIO)
        return VitDynamics(settings, sizes).requires_grad_(False).eval().to(device)

    def iteration(cost: Callable[[], Scorer]) -> Contender:
        bound = torch.ones(_ACTIONS, device=device)
        steps = planner.horizon * config.dynamics.frameskip

        def work() -> Tensor:
            problem = Problem(cost(), -bound, bound, steps, planner.chunk, torch.Generator())
            with autocast(device):
                return cross_entropy_method(problem, cem)

        return Contender(work)

    def frames(model: VitDynamics) -> Latent:
        """A start and a goal, as they are once encoded. Time does not depend on their values."""
        visual = torch.randn(1, 2, model.sizes.patches, model.sizes.channels, device=device)
        proprio = torch.randn(1, 2, _PROPRIO * model.config.proprio, device=device)
        return Latent(visual, model.embed_proprio(proprio))

    def ours(model: VitDynamics) -> Contender:
        (visual, proprio), top_k = frames(model), model.sizes.top_k
        seen = select_top_k(visual, top_k) if top_k else visual
        start, goal = (Frame(seen[:, at], proprio[:, at]) for at in (0, 1))
        none = visual.new_zeros(1, 0, _ACTIONS)

        def cost() -> RolloutCost:
            rollout = model.planning_rollout(planner.feedback, None)
            return RolloutCost(rollout, TerminalCost(model), planner, [start], none, goal)

        return iteration(cost)

    def theirs(model: VitDynamics) -> Contender:
        cost = partial(plain_costs, model, frames(model), planner.proprio_weight)
        return iteration(lambda: cost)

    def users(dynamics: VitDynamics) -> Contender:
        """The same search, as a user would write it on the public `rollout`."""
        sae = SparseAutoencoder(backbone.width, config.sae.latents, config.sae.top_k)
        world, size = (
            WorldModel(backbone, sae, dynamics, planner, device),
            config.backbone.image_size,
        )
        images = np.random.default_rng(0).integers(256, size=(2, size, size, 3), dtype=np.uint8)
        start, goal = (world.latent({"image": one, "proprio": [0] * _PROPRIO}) for one in images)

        def cost(actions: Tensor) -> Tensor:
            return (world.rollout(start, actions)[:, -1] - goal).square().mean(dim=(1, 2))

        return iteration(lambda: cost)

    dense, topk = model("dense", width=None, standardise=False, carry=False), model("topk")
    rivals = {"dino_wm": theirs(dense), "dense": ours(dense), "topk": ours(topk)}
    timings = race(rivals | {"rollout": users(topk)}, request, host)
    preset = "smoke" if request.preset == "smoke" else "cpu"  # the paper has no compact model
    deciders = {f"{one}_decision": decision(one, preset, device) for one in ("vit", "compact")}
    decisions = race(deciders, request, host)
    slow, fast = (timing.median for timing in decisions.values())
    sizes = {
        "candidates": count,
        "patches": backbone.patches,
        "horizon": planner.horizon,
        "cost": "terminal",
    }
    sizes |= {name: getattr(config.dynamics, name) for name in ("history", "depth", "heads")}
    gains = {name: timings["dino_wm"].median / timing.median for name, timing in timings.items()}
    figures = {"dense_speedup": gains["dense"], "rollout_ratio": gains["topk"] / gains["rollout"]}
    figures |= {"decision_speedup": slow / fast, "decisions_per_second": 1 / fast}
    return Result(host, sizes, timings | decisions, gains["topk"], figures)
