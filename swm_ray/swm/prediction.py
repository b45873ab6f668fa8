"""Predicting held-out recordings, under their own actions and under other windows'."""

import numpy as np
import torch

from swm_ray.buckets.path import AnyPath
from swm_ray.data.excerpts import Excerpts
from swm_ray.envs.actions import Actions
from swm_ray.evaluation.recovery import Prediction
from swm_ray.seeds import derive_seed
from swm_ray.swm.model import WorldModel

_STEPS = 10  # model steps, or as many as the usual piece of an episode has
_SHUFFLES = 15


class Predictor:
    def __init__(self, model: WorldModel, pieces: AnyPath, seed: int) -> None:
        self._model, self._seed, self._frameskip = model, seed, model.dynamics.config.frameskip
        usual = int(np.median(Excerpts(pieces, 1, "dynamics.frameskip").store.lengths)) - 1
        self._seen = min(model.dynamics.config.history, usual)
        self._windows = Excerpts(pieces, min(self._seen - 1 + _STEPS, usual), "dynamics.history")
        self._order, facts = self._windows.order(seed), self._windows.store.facts(0)
        self._actions = Actions(facts["action_bounds"], facts["choices"])

    @torch.no_grad()
    def predict(self, index: int) -> Prediction:
        model, windows, seen = self._model, self._windows, self._seen
        window = windows[number := self._order[index % len(windows)]]
        pairs = zip(window.frames, window.proprio, strict=True)
        observations = [{"image": frame, "proprio": numbers} for frame, numbers in pairs]
        past = (seen - 1) * self._frameskip
        taken = np.split(self._actions.from_rows(window.actions), len(observations) - 1)
        history = [*zip(observations[: seen - 1], taken, strict=False)]
        start = model.latent(observations[seen - 1], history=history)
        true = torch.stack([model.latent(one) for one in observations[seen:]])
        rng = np.random.default_rng(derive_seed(self._seed, "shuffled", index))
        others = (number + 1 + rng.integers(max(1, len(windows) - 1), size=_SHUFFLES)) % len(
            windows
        )
        rows = np.stack([windows[one].actions[past:] for one in (number, *others)])
        errors = (
            (model.rollout(start, torch.from_numpy(rows)) - true).square().flatten(2).mean(dim=2)
        )
        own, theirs = errors[0].sum(), errors[1:].sum(dim=1)
        # Equal actions end equally near, whatever rounding says, and count a half.
        beaten = np.where(
            (rows[1:] == rows[0]).all(axis=(1, 2)), 0.5, (theirs - own).sign().cpu() / 2 + 0.5
        )
        unchanged = (start - true).square().flatten(1).mean(dim=1)
        return Prediction(
            errors[0].tolist(), unchanged.tolist(), float(beaten.mean()), windows.set_of(number)
        )
