"""`torch.compile` on the parts of an update that repeat or that move much memory.

The loops stay in Python, so the time to compile does not grow with the length or the horizon.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from swm_ray.dreamer.model import Dreamer
from swm_ray.training.compiler import Backend, compiler_works

_MOST_VARIANTS = 64  # of one method. An encoder has three for each model that the process trains


class Compiled:
    def __init__(self, model: Dreamer, backend: Backend = "inductor") -> None:
        world = model.world
        parts: list[tuple[nn.Module, str]] = [(world.rssm, "filter"), (world.rssm, "imagine")]
        parts += [(world.encoder, "forward"), (world.decoder, "losses")]
        if model.atc:
            parts.append((model.atc.target_encoder, "forward"))
        self._methods = [
            (owner, name, torch.compile(getattr(owner, name), backend=backend, dynamic=False))
            for owner, name in (parts if compiler_works(model.device, backend) else [])
        ]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Outside this, as for acting on other shapes, the model has its own methods."""
        for owner, name, method in self._methods:
            setattr(owner, name, method)
        try:
            with torch._dynamo.config.patch(recompile_limit=_MOST_VARIANTS):
                yield
        finally:
            for owner, name, _ in self._methods:
                delattr(owner, name)
