"""Choosing a model's units, from training clips alone."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from swm_ray.seeds import derive_seed
from swm_ray.sparse.edits import Edit
from swm_ray.swm.interpret.settings import AnalysisConfig
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.tuning import state_bins, tuning

_STARTS = 256
_ALTERNATIVES = 8


def fewest_holding(amounts: Tensor, share: float) -> Tensor:
    """The indices of the fewest amounts that add up to a share of all, largest first."""
    ordered, order = amounts.double().sort(descending=True)
    before = ordered.cumsum(dim=0) - ordered
    return order[(before < share * ordered.sum()) & (ordered > 0)]


def action_effect(space: Space) -> Tensor:
    """The variance of each unit's prediction over other actions from the same frames: [C]."""
    clips, frameskip = space.training, space.model.dynamics.config.frameskip
    starts = clips.windows(space.model.dynamics.config.history, 1, _STARTS)
    rng, total = np.random.default_rng(0), torch.zeros(space.channels, device=space.device)
    for part in starts.parts(space.at_once):
        seen, proprio = space.read(clips, part.seen), space.tensor(clips, "proprio", part.seen)
        actions, outcomes = space.tensor(clips, "actions", part.seen).flatten(1, 2), []
        for _ in range(_ALTERNATIVES):
            donors = rng.choice(clips.rows[clips.after > 0], len(part.rows))
            actions[:, -frameskip:] = space.tensor(clips, "actions", donors)
            outcomes.append(space.follow(seen, proprio, actions, None))
        total += torch.cat(outcomes, dim=1).var(dim=1).sum(dim=(0, 1))
    return total / (len(starts.rows) * space.patches)


class Units:
    def __init__(self, space: Space, settings: AnalysisConfig, named: Sequence[int]) -> None:
        self.space, self.settings, self.named = space, settings, named

    @property
    def rule(self) -> str:
        if self.named:
            return "were named"
        return "follow the state best" if self.space.training.states.size else "actions move most"

    @cached_property
    def chosen(self) -> Tensor:
        space, clips = self.space, self.space.training
        if self.named:
            return torch.tensor(sorted(set(self.named)), device=space.device)
        if clips.states.size:
            bins = torch.from_numpy(state_bins(clips.states)).to(space.device)
            batches = ((visual, bins[rows]) for rows, visual in space.batches(clips, clips.rows))
            scores = tuning(batches).explained.amax(dim=0)
        else:
            scores = self._effect
        return scores.topk(max(1, round(self.settings.interventions.share * space.channels)))[1]

    def random(self, draw: int) -> Tensor:
        """As many others that vary at all, or as many as there are."""
        varying = self.space.variance.sum(dim=0) > 0
        others = varying.index_fill(0, self.chosen, False).nonzero()[:, 0]
        order = np.random.default_rng(derive_seed(0, "units", draw)).permutation(len(others))
        return others[order[: len(self.chosen)]]

    def edit(self, kind: str, draw: int) -> Edit:
        (how, whose), space = kind.split("_"), self.space
        raised = space.mean + self.settings.interventions.level * space.variance.sqrt()
        values = {"zero": torch.zeros_like(raised), "mean": space.mean, "clamp": raised}[how]
        return Edit.of(self.chosen if whose == "chosen" else self.random(draw), values)

    @cached_property
    def unmoved(self) -> Edit:
        """Holds the units that actions hardly move at their means, so that a cost ignores them."""
        moved = Edit.of(
            fewest_holding(self._effect, self.settings.shifts.moved_share), self.space.mean
        )
        return moved._replace(held=~moved.held)

    @cached_property
    def _effect(self) -> Tensor:
        return action_effect(self.space)
