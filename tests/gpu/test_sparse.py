"""SWM's modules on a GPU, against the same weights on a CPU."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from on_gpu import CPU, GPU, MARKS, configured, error, joined, no_host_sync

from swm_ray.planning import search
from swm_ray.planning.route import Route, RouteSizes
from swm_ray.planning.route_fit import fit_route
from swm_ray.planning.settings import RouteConfig
from swm_ray.sparse.codes import select_top_k
from swm_ray.swm import model as world_model
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.dynamics.objective import DynamicsObjective, StoredWindows
from swm_ray.swm.dynamics.vit import DynamicsSizes, VitDynamics
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective
from swm_ray.training.muon import muon
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast
from swm_ray.training.task import to_device

pytestmark = MARKS

WIDTH = 384
presets = pytest.mark.parametrize("preset", ["cpu", "paper"])
regimes = pytest.mark.parametrize("regime", ["dense", "full", "topk"])


def sizes_of(config, first_choice=None):
    patches, sae = (config.backbone.image_size // 14) ** 2, config.sae
    channels, top_k = (sae.latents, sae.top_k) if config.dynamics.sparse else (WIDTH, None)
    return DynamicsSizes(patches, channels, top_k, 2, 2, first_choice)


def assert_agrees_with_the_cpu(objective, batch):
    def descend(device, precision, guard):
        twin, moved = copy.deepcopy(objective).to(device), to_device(batch, device)
        with guard():
            with precision(device):
                loss = twin(moved).value
            loss.backward()
        return loss, joined(weight.grad for weight in twin.parameters())

    loss, gradient = descend(CPU, nullcontext, nullcontext)
    for precision, tolerance in ((nullcontext, 2e-3), (autocast, 0.1)):
        found = descend(GPU, precision, no_host_sync)
        assert error("loss", found[0], loss) < tolerance / 10
        assert error("gradient", found[1], gradient) < tolerance


@presets
def test_the_sae_has_the_cpus_loss_and_gradients(preset):
    config = configured("wall", preset).sae
    sae = SparseAutoencoder(WIDTH, config.latents, config.top_k)
    tokens = torch.randn(config.batch, WIDTH)
    views = tokens[: config.view_batch, None].repeat(1, 2, 1)
    sae.calibrate(tokens)
    objective = SaeObjective(sae, config, Workers())
    sae.encoder.data[::10] *= 0.01  # dead, so that AuxK counts
    objective.idle[::10] = config.dead_after
    assert_agrees_with_the_cpu(objective, SaeBatch(tokens, views + torch.randn_like(views) / 3))


@presets
@regimes
def test_the_dynamics_have_the_cpus_loss_and_gradients(preset, regime):
    settings = {"model": "vit", "regime": regime, "batch": 2, "dropout": 0, "rollout_steps": 2}
    config = configured("pusht", preset, {"dynamics": settings})
    sizes, frames = sizes_of(config), config.dynamics.window_frames
    values, indices = torch.randn(2, frames, sizes.patches, sizes.channels), None
    if sizes.top_k:
        codes = select_top_k(values, sizes.top_k)
        values, indices = codes.values, codes.indices.short()
    actions = torch.randn(2, (frames - 1) * config.dynamics.frameskip, 2)
    windows = StoredWindows(values.half(), indices, torch.randn(2, frames, 2), actions)
    assert_agrees_with_the_cpu(DynamicsObjective(VitDynamics(config.dynamics, sizes)), windows)


@pytest.mark.parametrize("shape", [(96, 256), (3072, 148)])
def test_muon_moves_weights_as_on_a_cpu(shape):
    gradients, moved = torch.randn(3, *shape), []
    for device in (CPU, GPU):
        weight = torch.zeros(shape, device=device, requires_grad=True)
        optimiser = muon([weight], weight_decay=0.01)
        for weight.grad in gradients.to(device):
            with no_host_sync():
                optimiser.step()
        moved.append(weight)
    assert error("weights", moved[1], moved[0]) < 0.05


def test_a_route_that_a_gpu_fits_and_follows_is_the_cpus():
    before = torch.rand(400)
    along = torch.cat([before, (before + 0.03 * torch.randn(400)).clamp(0, 1), before.roll(1)])
    frames = 3 + (-(along[:, None] - torch.linspace(0, 1, 72)).square() / 0.01).exp()
    config = RouteConfig(components=12, width=6, landmarks=48, neighbours=4)

    def distances(device):
        here = frames.to(device)
        route = fit_route(
            config,
            lambda: iter(here.split(100)),
            torch.arange(1200).view(3, -1).T,
            lambda chosen: np.zeros((len(chosen), 1, 1, 3), np.uint8),
            seed=0,
        )
        directions = route.to(device).toward(here[:1, None])
        with autocast(device), no_host_sync():
            return directions.distance(here[:, None])

    assert error("distances", distances(GPU), distances(CPU)) < 0.01


@presets
@regimes
@pytest.mark.parametrize("planner", ["cem", "categorical", "mppi", "gd"])
def test_plans_are_legal_and_repeat_and_the_search_never_waits(
    preset, regime, planner, monkeypatch
):
    name, discrete = planner.replace("categorical", "cem"), planner == "categorical"
    short = {"name": name, name: {"steps" if name == "gd" else "iterations": 2}}
    config = configured(
        "pusht", preset, {"dynamics": {"model": "vit", "regime": regime}, "planner": short}
    )
    sizes = sizes_of(config, 0 if discrete else None)
    sae = SparseAutoencoder(WIDTH, sizes.channels, sizes.top_k) if sizes.top_k else None
    route = Route(RouteSizes(sizes.patches * sizes.channels, 16, 64, 4, (1, 1)))
    for tensor in (route.projection, route.places, route.lengths, route.stretch):
        tensor.uniform_()
    dynamics = VitDynamics(config.dynamics, sizes)
    model = world_model.WorldModel(
        Backbone(config.backbone), sae, dynamics, config.planner, GPU, route
    )
    monkeypatch.setattr(search, name, no_host_sync()(getattr(search, name)))

    images = np.random.default_rng(0).integers(256, size=(3, 224, 224, 3), dtype=np.uint8)
    earlier, start, goal = ({"image": image, "proprio": np.ones(2)} for image in images)
    first = model.plan(start, goal)
    assert len(first) == config.planner.horizon * config.dynamics.frameskip
    assert np.abs(first).max() <= 1
    assert np.abs(model.plan(start, goal) - first).max() <= (1e-3 if name == "gd" else 0)
    later = model.plan(start, goal, history=[(earlier, first[:5])], warm_start=first[5:], seed=1)
    assert np.isfinite(later).all()
    assert discrete or (later != first).any()  # two actions may well give one best plan
