"""Dreamer's update on a GPU: eager against a CPU's, and compiled or replayed against eager."""

import copy
from contextlib import nullcontext
from statistics import fmean

import numpy as np
import pytest
import torch
from on_gpu import CPU, GPU, MARKS, configured, error, joined, no_host_sync
from toy_dreamer import random_sequences

from swm_ray.dreamer.agent import DreamerAgent, sizes_of, stack
from swm_ray.dreamer.compiling import Compiled
from swm_ray.dreamer.graphs import WARM_UPS
from swm_ray.dreamer.imagination import as_sequences, held_out_metrics, imagined_frames
from swm_ray.dreamer.inputs import AgentSizes, Observations
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.replay import Replay
from swm_ray.dreamer.update import Update
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import build_env
from swm_ray.envs.stream import Stream
from swm_ray.evaluation.playing import play_episode
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast

pytestmark = MARKS

CASES = {
    "atari": ("atari/breakout", "paper", {}, AgentSizes((64, 64, 3), 0, 4, True)),
    "control": ("dmc/cheetah_run", "paper", {}, AgentSizes((64, 64, 3), 0, 6, False)),
    "small_objects": ("atari/breakout", "cpu", {}, AgentSizes((64, 64, 3), 0, 4, True)),
    "discrete_no_atc": (
        "catch",
        "cpu",
        {"atc.enabled": False},
        AgentSizes((16, 16, 3), 0, 3, True),
    ),
    "continuous_no_atc": ("catch", "cpu", {"atc.enabled": False}, AgentSizes(None, 5, 2, False)),
    "mixed": (
        "catch_continuous",
        "cpu",
        {"atc.shift_share": 0.5},
        AgentSizes((16, 16, 3), 5, 1, False),
    ),
}


def build(case, settings=None):
    card, preset, own, sizes = CASES[case]
    config = configured(card, preset, own | (settings or {}))
    model = Dreamer(config.agent, sizes)
    for head in (model.world.reward, model.behaviour.critic):  # at zero they hide the actor's loss
        torch.nn.init.normal_(head[-1].weight, std=0.01)
    return config, model


def updater(model, config, **switches):
    def objective(batch):
        with autocast(model.device):
            return model(batch, Workers(), config.train.batch)

    optimisers = Optimisers(model)
    runtime = config.runtime.model_copy(update=switches)
    return Update(objective, optimisers, Workers(), runtime), optimisers


def gradients(model, batch, device, context=nullcontext):
    model, batch = copy.deepcopy(model).to(device), batch.map(lambda part: part.to(device))
    torch.manual_seed(1)
    with context(model):
        loss = model(batch, Workers(), len(batch.first))
    loss.value.backward()
    parts = (model.world, model.behaviour.actor, model.behaviour.critic)
    return [loss.value, *(joined(weight.grad for weight in part.parameters()) for part in parts)]


def assert_agree(found, wanted, tolerance):
    names = ("loss", "world model", "actor", "critic")
    assert max(error(*named) for named in zip(names, found, wanted, strict=True)) < tolerance


@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_gradients_are_a_cpus(case, monkeypatch):
    def on_cpu(draw):
        return lambda *args, device=None, **options: draw(*args, **options).to(device)

    for name in ("rand", "randn", "randint"):
        monkeypatch.setattr(torch, name, on_cpu(getattr(torch, name)))
    _, model = build(case, {"model.free_bits": 0, "atc.shift_share": 1})
    batch = random_sequences(model, 4, 8)
    assert_agree(gradients(model, batch, GPU), gradients(model, batch, CPU), 0.02)


@pytest.mark.parametrize("case", ["discrete_no_atc", "continuous_no_atc"])
def test_compiling_keeps_the_loss_and_gradients(case):
    _, model = build(case, {"model.free_bits": 0})
    batch = random_sequences(model, 4, 8)
    with torch._inductor.config.patch(fallback_random=True):
        compiled = gradients(model, batch, GPU, lambda model: Compiled(model).in_place())
    assert_agree(compiled, gradients(model, batch, GPU), 0.02)


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("case", CASES)
def test_the_graph_follows_single_updates_through_a_restore(case, compiles, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    config, first = build(case)
    shape, found = (config.train.batch, config.train.length), []
    batches = [
        random_sequences(first, *shape).map(lambda x: x.to(GPU)) for _ in range(WARM_UPS + 3)
    ]
    for graphs in (False, True):
        model, metrics = copy.deepcopy(first).to(GPU), []
        update, optimisers = updater(model, config, compile=compiles, cuda_graph=graphs)
        for _ in range(2):
            for seed, batch in enumerate(batches):
                torch.manual_seed(seed)
                with no_host_sync() if seed > WARM_UPS else nullcontext():
                    metrics += update(batch).values()
            model.load_state_dict(copy.deepcopy(model.state_dict()))
            for optimiser in optimisers.named.values():
                optimiser.load_state_dict(copy.deepcopy(optimiser.state_dict()))
            optimisers.reset_settings()
            update.restart()
        moves = joined(model.state_dict().values()) - joined(first.state_dict().values())
        found.append((joined(metrics), moves))
    assert error("metrics", found[1][0], found[0][0]) < 1e-4
    assert error("moves", found[1][1], found[0][1]) < 1e-2


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
def test_each_replay_draws_fresh_numbers_from_the_seed(compiles):
    config, model = build("discrete_no_atc")
    batch = random_sequences(model, config.train.batch, config.train.length)
    batch, weights = batch.map(lambda x: x.to(GPU)), copy.deepcopy(model.state_dict())
    update, _ = updater(model.to(GPU), config, compile=compiles)

    def loss(seed=None):
        model.load_state_dict(weights)
        if seed is not None:
            torch.manual_seed(seed)
        return update(batch)["world_model_loss"].item()

    for _ in range(WARM_UPS):
        loss()
    assert len({loss(0), loss(), loss(), loss(1)}) == 4
    assert loss(0) == loss(0)


def test_an_agent_learns_catch():
    """The preset's budget and ratio, with one step of four environments between updates."""
    config = configured("catch", "cpu")
    train, env, rng = config.train, build_env(config.env), np.random.default_rng(0)
    layout, replay = Layout.of(env.observation_space, env.action_space), Replay(train.capacity)
    model = Dreamer(config.agent, sizes_of(layout)).to(GPU)
    streams = [Stream(build_env(config.env), layout, seed) for seed in range(4)]
    (update, _), memory = updater(model, config), model.blank_memory(len(streams))
    for step in range(0, train.steps, len(streams)):
        image, first = (stack([s.latest for s in streams], key, GPU) for key in ("image", "first"))
        memory = model.act(Observations(image, None), first, memory, None)
        for index, action in enumerate(memory.action.cpu().numpy()):
            streams[index].step(action if step >= train.prefill else layout.random_action(rng))
            replay.add(str(index), streams[index].drain())
        if step >= train.prefill:
            update(as_sequences(replay.sample(train.batch, train.length, rng), GPU))

    agent = DreamerAgent(model, layout)
    assert imagined_frames(agent, env, 0)[0].any()
    assert held_out_metrics(model, replay.sample(8, train.length, rng))["image_loss"] < 5
    print("return:", mean := fmean(play_episode(agent, env, seed).total for seed in range(100)))
    assert mean > 0.7
