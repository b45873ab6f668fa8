"""A trained Dreamer that acts in an environment. This is what `swm_ray.load` returns for one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.dreamer.inputs import AgentSizes, Observations
from swm_ray.dreamer.model import Dreamer
from swm_ray.envs.layout import Layout


def sizes_of(layout: Layout) -> AgentSizes:
    return AgentSizes(
        layout.image_shape, layout.vector_width, layout.action_width, bool(layout.choices)
    )


def stack(steps: Sequence[Mapping[str, NDArray]], name: str, device: torch.device) -> Any:
    """One array of each step as a batch, or None if the steps have no such array."""
    if name not in steps[0]:
        return None
    return torch.from_numpy(np.stack([step[name] for step in steps])).to(device)


class DreamerAgent:
    """It remembers the episode so far, so call `reset` whenever the environment is reset."""

    def __init__(self, model: Dreamer, layout: Layout, sample: bool = True) -> None:
        self.model, self.layout, self._sample = model, layout, sample
        self._generator = torch.Generator(model.device)
        self.reset(seed=0)

    @property
    def device(self) -> torch.device:
        return self.model.device

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode. With a seed, the same observations give the same actions again."""
        self._memory, self._first = self.model.blank_memory(1), True
        if seed is not None:
            self._generator.manual_seed(seed)

    def act(self, observation: Any) -> Any:
        """From what the environment returned to what its `step` takes."""
        return self.layout.env_action(self.choose(self.layout.read(observation)))

    def choose(self, step: Mapping[str, NDArray]) -> NDArray[np.float32]:
        device = self.model.device
        seen = Observations(*(stack([step], name, device) for name in Observations._fields))
        first = torch.full((1,), self._first, device=device)
        self._memory = self.model.act(seen, first, self._memory, self._generator, self._sample)
        self._first = False
        return self._memory.action[0].cpu().numpy()
