"""What the compact dynamics and the proposal read of the frames so far."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.training.standardiser import Standardiser

_FORGETTING = 0.2  # of the training windows, which lose some earlier frames


class Past(NamedTuple):
    """Frames that were never seen repeat the oldest one, with actions of exactly zero."""

    latents: Tensor  # [B, history, width]
    actions: Tensor  # [B, history - 1, frameskip * A], standardised

    @classmethod
    def padded(cls, latents: Tensor, actions: Tensor, history: int) -> "Past":
        short = history - latents.shape[1]
        latents = torch.cat([latents[:, :1].expand(-1, short, -1), latents], dim=1)
        return cls(latents, nn.functional.pad(actions, (0, 0, short, 0)))

    def then(self, latent: Tensor, action: Tensor) -> "Past":
        pairs = zip(self, (latent, action), strict=True)
        return Past(*(torch.cat([old, new[:, None]], dim=1)[:, 1:] for old, new in pairs))

    def partly_forgotten(self) -> "Past":
        """For training, since an attempt begins from a single frame."""
        count, history, width = self.latents.shape
        draws = torch.rand(count, 1, device=self.latents.device) / _FORGETTING
        oldest = torch.where(draws < 1, 1 + draws * (history - 1), 0).long().clamp_max(history - 1)
        frames = torch.arange(history, device=draws.device)
        kept = self.latents.gather(1, frames.maximum(oldest)[..., None].expand(-1, -1, width))
        return Past(kept, self.actions * (frames[:-1] >= oldest)[..., None])


class LatentScale(nn.Module):
    """One unit for all of a latent's numbers, so that those which it leaves unused stay small."""

    step: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.place = Standardiser((width,), ())
        self.register_buffer("step", torch.ones(()))

    def fit(self, pairs: Tensor) -> None:
        """To latents a model step apart: [N, 2, width]. It takes about six numbers to be in use."""
        now, then = pairs.unbind(dim=1)
        self.place.set(now.mean(dim=0), (now.var(dim=0, correction=0).sum() / 6).sqrt())
        self.step.copy_(((then - now).square().sum(dim=1).mean() / 6).sqrt().clamp_min(1e-6))

    def inputs(self, past: Past) -> list[Tensor]:
        """The newest latent, the changes before it, their actions, and which of them are known."""
        changes = past.latents.diff(dim=1).flatten(1) / self.step
        known = past.actions.any(dim=-1).to(changes.dtype)
        return [self.place(past.latents[:, -1]), changes, past.actions.flatten(1), known]

    def input_width(self, history: int, step_actions: int) -> int:
        return history * len(self.place.mean) + (history - 1) * (step_actions + 1)
