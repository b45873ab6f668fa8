"""Sparse codes and dense tokens behind one face, so that every analysis treats them alike."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from swm_ray.sparse.edits import Edit
from swm_ray.swm.interpret.clips import Clips, ClipWindows, Rows
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder

_VALUES_AT_ONCE = 2**21


class Space:
    """`model` has dynamics in this space, if there is such a run."""

    def __init__(
        self,
        sae: SparseAutoencoder | None,
        model: WorldModel | None,
        training: Clips,
        device: torch.device,
    ) -> None:
        self.sae, self._model, self.training, self.device = sae, model, training, device
        _, self.patches, width = training.store.array(0, "tokens").shape
        self.channels = sae.latents if sae else width
        self.at_once = max(1, _VALUES_AT_ONCE // (self.patches * self.channels))  # frames

    @property
    def predicts(self) -> bool:
        return self._model is not None

    @property
    def model(self) -> WorldModel:
        assert self._model
        return self._model

    def of(self, tokens: Tensor) -> Tensor:
        """[..., P, D] -> [..., P, C]."""
        return self.sae.encode(tokens).to_dense() if self.sae else tokens

    def tokens(self, visual: Tensor) -> Tensor:
        return self.sae.decode(visual) if self.sae else visual

    def tensor(self, clips: Clips, name: str, rows: Rows) -> Tensor:
        return torch.from_numpy(clips.read(name, rows)).to(self.device).float()

    def read(self, clips: Clips, rows: Rows) -> Tensor:
        return self.of(self.tensor(clips, "tokens", rows))

    def batches(self, clips: Clips, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        for first in range(0, len(rows), self.at_once):
            yield (part := rows[first : first + self.at_once]), self.read(clips, part)

    def imagine(
        self,
        clips: Clips,
        windows: ClipWindows,
        edit: Edit | None = None,
        seen: Tensor | None = None,
    ) -> Tensor:
        """Open-loop predictions [N, steps, P, C] under the recorded actions.

        `seen` stands in for the windows' own frames.
        """
        seen = self.read(clips, windows.seen) if seen is None else seen
        acted = np.hstack([windows.seen, windows.later[:, :-1]])
        actions = self.tensor(clips, "actions", acted).flatten(1, 2)
        return self.follow(seen, self.tensor(clips, "proprio", windows.seen), actions, edit)

    def follow(self, seen: Tensor, proprio: Tensor, actions: Tensor, edit: Edit | None) -> Tensor:
        dynamics = self.model.dynamics
        window = dynamics.window(edit(seen) if edit else seen, proprio, actions)
        return dynamics.predict(window, self.model.planner.feedback, edit)

    @property
    def mean(self) -> Tensor:
        """Of each patch over the training frames: [P, C]."""
        return self._moments[0]

    @property
    def variance(self) -> Tensor:
        return self._moments[1]

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        clips = self.training
        sums = torch.zeros(2, self.patches, self.channels, dtype=torch.float64, device=self.device)
        for _, visual in self.batches(clips, clips.rows):
            sums += torch.stack([visual.double().sum(dim=0), visual.double().square().sum(dim=0)])
        mean, squares = sums / len(clips.rows)
        return mean.float(), (squares - mean.square()).clamp_min(0).float()
