"""Linear probes on frozen features (section 4.2 and A.2)."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from swm_ray.evaluation.statistics import compared, mean_over_episodes
from swm_ray.storage.finding import Finding, UnavailableError
from swm_ray.swm.interpret.clips import Clips, Rows
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.study import Study

Labels = NDArray[np.int64]

UNLABELLED = -1
STOP = 8

_INVERSE_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)
_TUNING_SHARE = 0.2  # of the training episodes, on which the penalty is chosen


def compass(vectors: NDArray, shortest: float, otherwise: int) -> Labels:
    """The nearest of 8 directions, from 0 along the first axis to 2 along the second: [N, 2]."""
    sectors = np.rint(np.arctan2(vectors[:, 1], vectors[:, 0]) / (math.pi / 4)).astype(np.int64) % 8
    return np.where(np.hypot(*vectors.T) > shortest, sectors, otherwise)


class Examples(NamedTuple):
    features: NDArray[np.float32]
    labels: Labels
    episodes: Rows

    def where(self, kept: NDArray[np.bool_]) -> "Examples":
        return Examples(self.features[kept], self.labels[kept], self.episodes[kept])


def probe(training: Examples, features: NDArray, iterations: int) -> tuple[Labels, Labels]:
    """Predictions of a softmax regression, and of one that was given shuffled labels."""

    def predict(examples: Examples, inverse_penalty: float, asked: NDArray) -> Labels:
        if len(set(examples.labels)) == 1:
            return np.full(len(asked), examples.labels[0])
        model = LogisticRegression(C=inverse_penalty, max_iter=iterations)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the budget is part of the method
            warnings.filterwarnings("ignore", "The number of unique classes")
            return model.fit(examples.features, examples.labels).predict(asked)

    rng, episodes = np.random.default_rng(0), np.unique(training.episodes)
    apart = rng.permutation(episodes)[: math.ceil(_TUNING_SHARE * len(episodes))]
    best = 10.0
    if not (is_apart := np.isin(training.episodes, apart)).all():
        fitted, tuned = training.where(~is_apart), training.where(is_apart)
        right = [
            (predict(fitted, c, tuned.features) == tuned.labels).sum() for c in _INVERSE_PENALTIES
        ]
        best = _INVERSE_PENALTIES[int(np.argmax(right))]
    shuffled = training._replace(labels=rng.permutation(training.labels))
    return predict(training, best, features), predict(shuffled, best, features)


def probes(study: Study) -> Finding:
    """How well a linear map reads the goal, the action and the region from single frames."""
    settings, splits = study.settings.probes, (study.training, study.held_out)
    rows = study.training.shuffled(settings.frames), study.held_out.rows
    features = {name: _features(study, space, rows) for name, space in study.spaces.items()}
    numbers: dict[str, Any] = {}
    for target, label in (("goal", _goals), ("action", _actions), ("region", _regions)):
        try:
            labels = [label(study, clips)[own] for clips, own in zip(splits, rows, strict=True)]
            if not all((own != UNLABELLED).any() for own in labels):
                raise UnavailableError("no frame of one of the splits has this label")
        except UnavailableError as error:
            numbers[target] = {"skipped": str(error)}
            continue
        right, controls = {}, {}
        for name, own in features.items():
            training, held = (
                Examples(values, given, clips.episodes[at]).where(given != UNLABELLED)
                for values, given, clips, at in zip(own, labels, splits, rows, strict=True)
            )
            real, shuffled = probe(training, held.features, settings.iterations)
            right[name], controls[name] = (
                real == held.labels,
                float(np.mean(shuffled == held.labels)),
            )
        majority = held.labels == np.bincount(training.labels).argmax()
        numbers[target] = compared(right, held.episodes, shuffled=controls) | {
            "majority": mean_over_episodes(majority, held.episodes),
            "training_frames": len(training.labels),
            "held_out_frames": len(held.labels),
        }
    return Finding(numbers, {})


def _features(study: Study, space: Space, rows: tuple[Rows, Rows]) -> list[NDArray[np.float32]]:
    """All patches side by side, in as many principal components for either space."""
    settings, grid = study.settings.probes, study.model.backbone.grid

    def pooled(visual: torch.Tensor) -> NDArray[np.float32]:
        planes = visual.mT.unflatten(2, grid)
        return (
            functional.adaptive_avg_pool2d(planes, min(settings.grid, *grid))
            .flatten(1)
            .cpu()
            .numpy()
        )

    training, held = (
        np.concatenate([pooled(visual) for _, visual in space.batches(clips, own)])
        for clips, own in zip((study.training, study.held_out), rows, strict=True)
    )
    narrowest = min(settings.grid, *grid) ** 2 * min(s.channels for s in study.spaces.values())
    count = min(settings.components, narrowest, len(training))
    with np.errstate(invalid="ignore"):  # frames that are all alike have no variance to share out
        pca = PCA(count, svd_solver="randomized", iterated_power=2, random_state=0).fit(training)
    scale = math.sqrt(pca.explained_variance_.sum()) or 1
    return [pca.transform(part) / np.float32(scale) for part in (training, held)]


def _positions(study: Study, clips: Clips) -> NDArray:
    entries, width = list(study.settings.probes.position), clips.states.shape[1]
    if not width:
        raise UnavailableError("the episodes have no states")
    if max(entries) >= width:
        raise UnavailableError(
            f"analysis.probes.position is {entries}, and a state has {width} entries"
        )
    return clips.states[:, entries]


def _goals(study: Study, clips: Clips) -> Labels:
    """The direction in which the clip's last position lies."""
    positions = _positions(study, clips)
    near = 1e-3 * float(_positions(study, study.training).std(axis=0).max())
    return compass(positions[clips.rows + clips.after] - positions, near, UNLABELLED)


def _regions(study: Study, clips: Clips) -> Labels:
    """Where the position lies from the middle. Unlike the other two, the frame shows this."""
    middle = _positions(study, study.training).mean(axis=0)
    return compass(_positions(study, clips) - middle, 0, UNLABELLED)


def _actions(study: Study, clips: Clips) -> Labels:
    """The direction of the next model step's mean action, or its most frequent discrete one."""

    def means(own: Clips) -> NDArray:
        return own.read("actions", own.rows).mean(axis=1)

    if study.model.dynamics.sizes.first_choice is not None:
        labels = means(clips).argmax(axis=1)
    else:
        training = means(study.training)[study.training.after > 0, :2]
        usual = math.sqrt(np.square(training).sum() / max(1, len(training)))
        planar = np.pad(means(clips), ((0, 0), (0, 1)))[:, :2]
        labels = compass(planar, study.settings.probes.stop * usual, STOP)
    return np.where(clips.after > 0, labels, UNLABELLED)
