"""Small Dreamers and batches."""

import torch

from swm_ray.config.resolve import resolve
from swm_ray.dreamer.inputs import AgentSizes, Sequences
from swm_ray.dreamer.model import Dreamer

BATCH, LENGTH = 3, 7
# The parts that `cpu` has and `smoke` lacks.
CPU_ADDS = {
    "model": {"small_objects": True, "stored_states": True},
    "policy": {"starts": 4, "replay_weight": 0.3},
}


def tiny_dreamer(settings=None, image=(16, 16, 3), vector=0, discrete=True):
    torch.manual_seed(0)
    config = resolve("catch", settings=({"preset": "smoke"} | (settings or {})).items())
    return Dreamer(config.agent, AgentSizes(image, vector, 3, discrete))


def random_sequences(model, batch=BATCH, length=LENGTH):
    sizes, shape = model.sizes, (batch, length)
    first = torch.zeros(shape, dtype=torch.bool)
    first[0, length // 2] = True
    return Sequences(
        sizes.image and torch.randint(256, (*shape, *sizes.image), dtype=torch.uint8),
        torch.randn(*shape, sizes.vector) if sizes.vector else None,
        torch.eye(sizes.action)[torch.randint(sizes.action, shape)],
        torch.randn(shape),
        first,
        first.roll(-1, dims=1),
    )
