"""Where a replayed sequence starts, under `model.stored_states`.

A sequence otherwise starts from nothing, so its first steps know of no speed and no history.
"""

from collections.abc import Mapping

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from swm_ray.dreamer.rssm import State

_SLOTS = 2**17  # more than Atari100k's steps. Beyond them, or across streams, steps share slots


class StoredStates(nn.Module):
    """The state before each step, as the last update that replayed it found it.

    Checkpoints hold them: without them, a resumed agent plays worse for a thousand steps.
    """

    def __init__(self, recurrent: int, latents: int, classes: int, slots: int = _SLOTS) -> None:
        super().__init__()
        self.classes = classes
        self.owners: Tensor
        self.recurrent: Tensor
        self.latent: Tensor
        self.register_buffer("owners", torch.full((slots,), -1), persistent=False)
        self.register_buffer("recurrent", torch.empty(slots, recurrent, dtype=torch.half), False)
        self.register_buffer("latent", torch.empty(slots, latents, dtype=torch.short), False)

    def read(self, numbers: Tensor) -> tuple[State, Tensor]:
        """The states before the steps of these numbers [B], and which of them are known."""
        slots = numbers % len(self.owners)
        known = self.owners[slots] == numbers
        classes = torch.arange(self.classes, device=numbers.device)
        latent = (self.latent[slots][..., None] == classes).flatten(-2)
        recurrent = torch.where(known[:, None], self.recurrent[slots], 0)
        return State(recurrent.float(), latent.float()), known

    def write(self, numbers: Tensor, features: Tensor) -> None:
        """The features [B, T, width] of the states that these steps [B, T] led to."""
        recurrent, latent = features.tensor_split([self.recurrent.shape[1]], dim=-1)
        classes = latent.unflatten(-1, (-1, self.classes)).argmax(dim=-1)
        # A row at a time, so that of two rows that overlap the later one always wins.
        for following, *parts in zip(numbers + 1, recurrent.half(), classes.short(), strict=True):
            slots = following % len(self.owners)
            self.owners[slots] = following
            self.recurrent[slots], self.latent[slots] = parts

    def known(self) -> dict[str, NDArray]:
        """Copies of the slots that are in use."""
        used = self.owners >= 0
        return {name: slots[used].cpu().numpy() for name, slots in self.named_buffers()}

    def restore(self, known: Mapping[str, NDArray]) -> None:
        """All others are forgotten, since their numbers may now be other steps'."""
        self.owners.fill_(-1)
        for name, slots in self.named_buffers() if known else ():
            slots[torch.tensor(known["owners"] % len(slots))] = torch.tensor(known[name]).to(slots)
