"""`bench plan`: one CEM iteration, against DINO-WM's procedure."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from swm_ray.bench.plain_plan import plain_costs
from swm_ray.bench.timing import Rival, prepare_host, race
from swm_ray.config.benchmarks import Request, Result
from swm_ray.config.resolve import resolve
from swm_ray.config.swm import CemConfig, DynamicsConfig, SwmConfig
from swm_ray.precision import autocast
from swm_ray.sparse.backbone import Backbone
from swm_ray.sparse.codes import select_top_k
from swm_ray.sparse.costs import RolloutCost
from swm_ray.sparse.dynamics import Dynamics, Latent, Sizes
from swm_ray.sparse.planners import Cost, Search, cross_entropy_method
from swm_ray.sparse.rollout import Frame, Rollout

_ACTIONS = _PROPRIO = 2  # Wall's
_CPU_TOKENS = 800  # a frame's patches, over all candidates: four at the paper's sizes


def measure(request: Request) -> Result:
    host, config = prepare_host(request), resolve("wall", settings=[("preset", request.preset)])
    assert isinstance(config, SwmConfig)
    device, planner = torch.device(host.device), config.planner
    with torch.device("meta"):
        backbone = Backbone(config.backbone)
    count = planner.cem.samples
    if host.device == "cpu":
        count = min(count, max(2, _CPU_TOKENS // backbone.patches))
    cem = CemConfig(samples=count, elites=max(1, count // 10), iterations=1)
    torch.manual_seed(0)

    def model(regime: str, **changes: object) -> Dynamics:
        settings = DynamicsConfig.model_validate(
            {**dict(config.dynamics), "regime": regime, **changes}
        )
        channels = config.sae.latents if settings.sparse else backbone.width
        top_k = config.sae.top_k if settings.sparse else None
        sizes = Sizes(backbone.patches, channels, top_k, _ACTIONS, _PROPRIO)
        return Dynamics(settings, sizes).requires_grad_(False).eval().to(device)

    def iteration(cost: Callable[[], Cost]) -> Rival:
        bound = torch.ones(_ACTIONS, device=device)
        steps = planner.horizon * config.dynamics.frameskip

        def work() -> Tensor:
            search = Search(cost(), -bound, bound, steps, planner.chunk, torch.Generator())
            with autocast(device):
                return cross_entropy_method(search, cem)

        return Rival(work)

    def frames(model: Dynamics) -> Latent:
        """A start and a goal, as they are once encoded. Time does not depend on their values."""
        visual = torch.randn(1, 2, model.sizes.patches, model.sizes.channels, device=device)
        return model.observe(visual, torch.randn(1, 2, _PROPRIO, device=device))

    def ours(model: Dynamics) -> Rival:
        (visual, proprio), top_k = frames(model), model.sizes.top_k
        seen = select_top_k(visual, top_k) if top_k else visual
        start, goal = (Frame(seen[:, at], proprio[:, at]) for at in (0, 1))
        none = visual.new_zeros(1, 0, _ACTIONS)
        return iteration(
            lambda: RolloutCost(Rollout(model, planner.feedback), planner, [start], none, goal)
        )

    def theirs(model: Dynamics) -> Rival:
        cost = partial(plain_costs, model, frames(model), planner.proprio_weight)
        return iteration(lambda: cost)

    dense = model("dense", width=None, standardise=False, carry=False)
    rivals = {"dino_wm": theirs(dense), "dense": ours(dense), "topk": ours(model("topk"))}
    timings = race(rivals, request, host)
    sizes = {
        "candidates": count,
        "patches": backbone.patches,
        "horizon": planner.horizon,
        "cost": "terminal",
    }
    sizes |= {name: getattr(config.dynamics, name) for name in ("history", "depth", "heads")}
    gains = {name: timings["dino_wm"].median / timing.median for name, timing in timings.items()}
    return Result(host, sizes, timings, gains["topk"], {"dense_speedup": gains["dense"]})
