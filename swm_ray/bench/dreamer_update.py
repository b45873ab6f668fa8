"""The time of one DreamerV3 update, with and without ATC."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from swm_ray.bench.results import Machine, Request, Result, Timing
from swm_ray.bench.timing import Contender, race
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.graphs import WARM_UPS
from swm_ray.dreamer.inputs import AgentSizes, Sequences
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.update import Update
from swm_ray.training.allocator import keep_freed_memory
from swm_ray.training.objective import Loss, Workers

Baseline = Callable[[DreamerConfig, Sequences, Machine], AbstractContextManager[Contender | None]]

BREAKOUT, CATCH = "atari/breakout", "catch"
_SIZES = {BREAKOUT: AgentSizes((64, 64, 3), 0, 4, True), CATCH: AgentSizes((16, 16, 3), 0, 3, True)}
_EPISODE_STEPS = 200


def cases(preset: str) -> dict[str, tuple[str, str]]:
    """The card and preset of each timed run with ATC, by the name of its timing."""
    small = "cpu" if preset == "paper" else preset
    found = {"atc_on": (BREAKOUT, preset)}
    if small != preset:
        found[f"{small}_breakout"] = (BREAKOUT, small)
    return found | {f"{small}_catch": (CATCH, small)}


def time_updates(request: Request, host: Machine, baseline: Baseline | None) -> Result:
    """`baseline` gives RLlib's update for the same settings and steps, if it has those sizes."""
    plain, device = _config(BREAKOUT, request.preset, atc=False), torch.device(host.device)
    rivals = {"atc_off": our_update(plain, _SIZES[BREAKOUT], device)}
    for name, (card, preset) in cases(request.preset).items():
        rivals[name] = our_update(_config(card, preset, atc=True), _SIZES[card], device)
    steps = _random_steps(plain, _SIZES[BREAKOUT])
    with baseline(plain, steps, host) if baseline else nullcontext() as theirs:
        timings = race(rivals | {"rllib": theirs} if theirs else rivals, request, host)
        figures = {"speedup_atc_on": _ratio(timings, "rllib", "atc_on")}
        figures["speedup_same_allocator"] = None
        if theirs and host.device == "cpu":
            theirs.call(keep_freed_memory)
            exact = plain.model_copy(update={"precision": "float32"})
            pair = {
                "atc_off_again": our_update(exact, _SIZES[BREAKOUT], device),
                "rllib_our_allocator": theirs,
            }
            again = race(
                pair, request._replace(repeats=min(2, request.repeats), profile=False), host
            )
            figures["speedup_same_allocator"] = _ratio(
                again, "rllib_our_allocator", "atc_off_again"
            )
            timings |= again

    sizes = {"batch": plain.train.batch, "length": plain.train.length}
    sizes |= {"horizon": plain.policy.horizon, "actions": _SIZES[BREAKOUT].action}
    sizes |= plain.model.model_dump(
        include={"recurrent", "latents", "classes", "units", "layers", "cnn_depth"}
    )
    return Result(host, sizes, timings, _ratio(timings, "rllib", "atc_off"), figures)


def _ratio(timings: dict[str, Timing], theirs: str, ours: str) -> float | None:
    return timings[theirs].median / timings[ours].median if theirs in timings else None


def _config(card: str, preset: str, atc: bool) -> DreamerConfig:
    config = resolve(card, settings=[("preset", preset), ("atc.enabled", atc)])
    assert isinstance(config, DreamerConfig)
    return config


def _random_steps(config: DreamerConfig, sizes: AgentSizes) -> Sequences:
    assert sizes.image
    shape, generator = (config.train.batch, config.train.length), torch.Generator().manual_seed(0)
    first = torch.rand(shape, generator=generator) < 1 / _EPISODE_STEPS
    return Sequences(
        torch.randint(256, (*shape, *sizes.image), dtype=torch.uint8, generator=generator),
        None,
        torch.eye(sizes.action)[torch.randint(sizes.action, shape, generator=generator)],
        torch.randn(shape, generator=generator),
        first,
        first.roll(-1, dims=1),
        torch.arange(first.numel()).view(shape),
    )


def our_update(config: DreamerConfig, sizes: AgentSizes, device: torch.device) -> Contender:
    """As a learner does it, from a batch in the host's memory."""
    model, steps = Dreamer(config.agent, sizes).to(device), _random_steps(config, sizes)

    def objective(batch: Sequences) -> Loss:
        with model.autocast(config.precision):
            return model(batch, Workers(), config.train.batch)

    def on_device() -> Sequences:
        return steps.map(lambda part: part.to(device))

    update = Update(objective, Optimisers(model), Workers(), config.runtime)
    if device.type == "cpu":
        keep_freed_memory()
        return Contender(lambda: update(steps))
    for _ in range(WARM_UPS):
        update(on_device())
    return Contender(lambda: update(on_device()), counted=lambda: update.eager(on_device()))
