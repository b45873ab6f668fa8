"""How well a linear map reads the ball's centre from a state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from swm_ray.evaluation.statistics import mean_over_episodes, over_episodes
from swm_ray.seeds import derive_seed

# For each frame fitted, so that a fold's best penalty also suits the whole training set.
_PENALTIES = np.logspace(-4, 3, 8)
_FOLDS = 3


def probe(
    states: Mapping[str, NDArray], centres: NDArray, episodes: NDArray, seed: int
) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Scores, and the true and probed centres. Each episode is read by probes fitted to others.

    `states` are [N, width] each. `latent` is the one in question, and the rest are controls.
    """
    rng = np.random.default_rng(derive_seed(seed, "ball", "probe"))
    names, owners = np.unique(episodes, return_inverse=True)
    folds = rng.permutation(len(names))[owners] % _FOLDS
    guesses = {name: np.empty(centres.shape) for name in (*states, "shuffled", "mean")}
    # Every fold is held out in turn: one split of a few dozen episodes is at the mercy of its draw.
    for held in (folds == fold for fold in range(_FOLDS)):
        labels = centres[~held]
        tasks = {name: (state, labels) for name, state in states.items()}
        tasks["shuffled"] = states["latent"], rng.permutation(labels)
        for name, (state, targets) in tasks.items():
            guesses[name][held] = ridge(state[~held], targets, owners[~held], state[held])
        guesses["mean"][held] = labels.mean(axis=0)
    numbers: dict[str, Any] = {"folds": _FOLDS}
    numbers |= {name: scores(guess, centres, owners, seed) for name, guess in guesses.items()}
    distances = {name: np.linalg.norm(guess - centres, axis=1) for name, guess in guesses.items()}
    numbers["gain_over"] = {
        name: mean_over_episodes(distance - distances["latent"], owners, seed)
        for name, distance in distances.items()
        if name != "latent"
    }
    return numbers, {"true": centres, "probed": guesses["latent"]}


def ridge(states: NDArray, labels: NDArray, episodes: NDArray, unseen: NDArray) -> NDArray:
    """The labels of `unseen` states. Each axis takes the penalty that cross-validates best."""
    axes = labels.shape[1]
    errors = np.zeros(len(_PENALTIES) * axes)
    # As one target each, all the penalties share the product of the states with themselves.
    copies, penalties = np.tile(labels, len(_PENALTIES)), _PENALTIES.repeat(axes)
    for fitted, judged in GroupKFold(_FOLDS).split(states, groups=episodes):
        guess = _fit(states[fitted], copies[fitted], penalties, states[judged])
        errors += np.square(guess - copies[judged]).sum(axis=0)
    return _fit(states, labels, _PENALTIES[errors.reshape(-1, axes).argmin(axis=0)], unseen)


def scores(guess: NDArray, truth: NDArray, owners: NDArray, seed: int) -> dict[str, Any]:
    """Mean distances in pixels, and R². `owners` numbers each frame's episode from 0."""
    numbers = {}
    for suffix, axes in (("", [0, 1]), ("_x", [0]), ("_y", [1])):
        squares = np.square(guess - truth)[:, axes].sum(axis=1)
        spread = np.square(truth - truth.mean(axis=0))[:, axes].sum(axis=1)
        sums = (np.bincount(owners, part) for part in (squares, spread))
        numbers[f"error{suffix}"] = mean_over_episodes(np.sqrt(squares), owners, seed)
        numbers[f"r2{suffix}"] = over_episodes(_explained, *sums, seed=seed)
    return numbers


def _fit(states: NDArray, labels: NDArray, penalties: NDArray, unseen: NDArray) -> NDArray:
    scaler = StandardScaler()
    model = Ridge(penalties * len(states), solver="cholesky", copy_X=False)
    model.fit(scaler.fit_transform(states.astype(np.float64)), labels)
    return model.predict(scaler.transform(unseen.astype(np.float64)))


def _explained(squares: NDArray, spread: NDArray) -> NDArray:
    """0 along an axis on which the ball never moves."""
    moves = spread > 1e-9
    return np.where(moves, 1 - squares / np.where(moves, spread, 1), 0)
