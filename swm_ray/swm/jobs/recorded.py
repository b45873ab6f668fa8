"""Reading frames a model step apart, with the actions between them, for a training task."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.splits import Shares, WindowIndex
from swm_ray.errors import RunError

_NUMBER_SAMPLES = 65_536

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Recorded:
    episodes: EpisodeStore
    held: NDArray[np.bool_]  # whether each episode is held out
    frameskip: int
    shares: Shares | None = None

    @property
    def gap(self) -> int:
        """Stored frames in one model step."""
        return self.frameskip // self.episodes.stride

    def index(self, frames: int, held: bool, gap: int | None = None) -> WindowIndex:
        span = (frames - 1) * (gap or self.gap) + 1
        index = WindowIndex.of(self.episodes.lengths, self.held == held, span, self.shares)
        if not index.total:
            raise RunError(
                f"no {'held-out' if held else 'training'} episode lasts one window of "
                f"{(span - 1) * self.episodes.stride} steps. "
                "Lower dynamics.history or dynamics.frameskip"
            )
        return index

    def rows(self, firsts: Numbers, frames: int) -> Numbers:
        return firsts[:, None] + self.gap * np.arange(frames)

    def actions(self, episodes: Numbers, firsts: Numbers, model_steps: int) -> Tensor:
        """Those from each of these frames on: [B, model_steps * frameskip, A]."""
        # Each earlier episode has one frame, its last, that no action follows.
        first_steps = (firsts - episodes) * self.episodes.stride
        steps = first_steps[:, None] + np.arange(model_steps * self.frameskip)
        return torch.from_numpy(self.episodes.gather("actions", steps))

    def samples(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Training actions [N, A] and proprioception, for their normalisers."""
        rows, stride = self.index(2, held=False, gap=1), self.episodes.stride
        episodes, frames = rows.locate(rng.integers(rows.total, size=_NUMBER_SAMPLES))
        steps = (frames - episodes) * stride + rng.integers(stride, size=len(frames))
        gather = self.episodes.gather
        return torch.from_numpy(gather("actions", steps)), torch.from_numpy(
            gather("proprio", frames)
        )

    def pairs(self, rng: np.random.Generator, count: int) -> Numbers:
        """Numbers [count, 2] of training frames a model step apart."""
        index = self.index(2, held=False)
        return self.rows(index.locate(rng.integers(index.total, size=count))[1], 2)
