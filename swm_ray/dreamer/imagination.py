"""How well Dreamer's world model explains steps that it never trained on."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.inputs import Sequences
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.rssm import State
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.stream import Stream
from swm_ray.seeds import derive_seed
from swm_ray.training.objective import Workers

_LATEST_START = 200
_LEAD_STEPS, _LATEST_SHOWN = 48, 200
_SHOWN, _CONTEXT = 12, 3


def as_sequences(steps: Mapping[str, NDArray], device: torch.device) -> Sequences:
    parts = (steps.get(name) for name in Sequences._fields)
    tensors = [None if part is None else torch.tensor(part, device=device) for part in parts]
    return Sequences(*tensors)  # type: ignore[arg-type]


def random_sequences(
    env: Env, layout: Layout, count: int, length: int, seed: int
) -> dict[str, NDArray]:
    """Random play [count, length, ...]. Each row has its own reset, and starts at a random step."""
    rng, rows = np.random.default_rng(derive_seed(seed, "held out")), []
    for row in range(count):
        stream = Stream(env, layout, derive_seed(seed, "held out", row))
        for _ in range(length + int(rng.integers(_LATEST_START))):
            stream.step(layout.random_action(rng))
        rows.append({name: values[-length:] for name, values in stream.drain().items()})
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


@torch.no_grad()
def held_out_metrics(model: Dreamer, steps: Mapping[str, NDArray]) -> dict[str, float]:
    """With the same noise at every call, so that two calls differ by the weights alone."""
    with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(0)
        batch = as_sequences(steps, model.device)
        (_, metrics), _ = model.world_loss(batch, Workers(), len(batch.first))
    return {name: value.item() for name, value in metrics.items()}


def liveliest_start(frames: NDArray[np.uint8]) -> int:
    """Where the shown frames begin. Some games open on a still screen, which any model predicts."""
    latest = max(0, len(frames) - _SHOWN)
    moved = (frames[1:] != frames[:-1]).any(axis=(1, 2, 3))
    starts = range(min(_LEAD_STEPS, latest), latest + 1)
    return max(starts, key=lambda start: moved[start : start + _SHOWN - 1].sum())


@torch.no_grad()
def imagined_frames(agent: DreamerAgent, env: Env, seed: int) -> tuple[NDArray[np.uint8], int]:
    """True, reconstructed and imagined frames [3, T, ...] of the agent's own play.

    The imagined row follows the true actions. It sees the frames up to the returned count alone.
    """
    stream, world = Stream(env, agent.layout, seed), agent.model.world
    agent.reset(seed)
    length = 1
    while length < _LATEST_SHOWN + _SHOWN:
        length += 1
        if stream.step(agent.choose(stream.latest)):
            break
    played = stream.drain()
    first = liveliest_start(played["image"][:length])
    length = min(length, first + _SHOWN)
    steps = {name: values[None, :length] for name, values in played.items()}
    batch = as_sequences(steps, agent.model.device)
    assert batch.image is not None
    context = min(_CONTEXT, length - first - 1)
    generator = torch.Generator(agent.model.device).manual_seed(seed)
    embeddings = world.encoder(batch.observations)
    states, _ = world.rssm.observe(embeddings, batch.action, batch.first, None, generator)

    seen = states.features[0, first:]
    state, dreamt = State(*(part[:, first + context - 1] for part in states)), [seen[:context]]
    for action in batch.action[:, first + context :].unbind(dim=1):
        state = world.rssm.imagine(state, action, generator)
        dreamt.append(state.features)
    decoded = world.decoder.image(torch.stack([seen, torch.cat(dreamt)]))
    pixels = (decoded.clamp(0, 1) * 255).round().byte()
    return torch.cat([batch.image[:, first:], pixels]).cpu().numpy(), context
