"""Without a simulator: how well a model predicts recordings, and recovers their actions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.evaluation.outcomes import Replan, compute_metrics
from swm_ray.evaluation.statistics import wilson_interval
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import save_episode

_PREFIXES = {"planner": "", "average": "average_", "random": "random_"}


@dataclass(frozen=True)
class Prediction:
    """Of one held-out window, under its recorded actions."""

    errors: list[float]  # the latent's mean squared error after each model step
    unchanged: list[float]  # the same for predicting no change
    beaten: float  # the share of other windows' actions that end further from the true latent
    group: str | None  # its data set, of several


@dataclass(frozen=True)
class Recovery:
    scores: dict[str, dict[str, float]]  # of the planner and of each baseline
    plan: Replan
    device: str
    prediction: Prediction
    group: str | None

    def save(self, path: AnyPath, animation: bytes | None) -> None:
        save_episode(path, asdict(self), animation)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        stored = read_bundle(path)["outcome"]
        return cls(
            **stored
            | {"plan": Replan(**stored["plan"]), "prediction": Prediction(**stored["prediction"])}
        )


def action_scores(
    guess: NDArray, recorded: NDArray, spread: NDArray, discrete: bool
) -> dict[str, float]:
    """Root mean square errors of rows [S, A], in units of the training actions' spread.

    Many orders of the same actions join the same two frames, so the net error compares their
    means over the horizon.
    """
    errors = (guess - recorded) / spread
    scores = {
        "action_error": float(np.sqrt(np.square(errors).mean())),
        "net_action_error": float(np.sqrt(np.square(errors.mean(axis=0)).mean())),
    }
    if discrete:
        scores["action_accuracy"] = float(np.mean(guess.argmax(1) == recorded.argmax(1)))
    return scores


def recovery_metrics(episodes: Sequence[Recovery]) -> dict[str, float]:
    predictions = [episode.prediction for episode in episodes]
    metrics = _action_metrics("plan", episodes) | _prediction_metrics("plan", predictions)
    for group in sorted({one.group for one in episodes if one.group}):
        metrics |= _action_metrics(f"plan/{group}", [one for one in episodes if one.group == group])
    for group in sorted({one.group for one in predictions if one.group}):
        own = [one for one in predictions if one.group == group]
        metrics |= _prediction_metrics(f"plan/{group}", own)
    return metrics | compute_metrics([episode.plan for episode in episodes])


def horizon_curves(episodes: Sequence[Recovery]) -> dict[str, list[tuple[int, float]]]:
    means = {
        name: np.mean([getattr(one.prediction, name) for one in episodes], axis=0).tolist()
        for name in ("errors", "unchanged")
    }
    return {f"horizon/{name}": [*enumerate(values, 1)] for name, values in means.items()}


def _action_metrics(folder: str, episodes: Sequence[Recovery]) -> dict[str, float]:
    return {f"{folder}/episodes": len(episodes)} | {
        f"{folder}/{prefix}{name}": fmean(episode.scores[who][name] for episode in episodes)
        for who, prefix in _PREFIXES.items()
        for name in episodes[0].scores[who]
    }


def _prediction_metrics(folder: str, windows: Sequence[Prediction]) -> dict[str, float]:
    errors, unchanged = np.sum([(one.errors, one.unchanged) for one in windows], axis=(0, 2))
    beaten = [one.beaten for one in windows]
    # A window's share lies between 0 and 1, so it varies no more than a coin with that mean.
    low, high = wilson_interval(round(sum(beaten)), len(beaten))
    return {
        f"{folder}/prediction_error": float(errors / max(unchanged, 1e-12)),
        f"{folder}/prediction_steps": len(windows[0].errors),
        f"{folder}/recorded_beats_shuffled": fmean(beaten),
        f"{folder}/recorded_beats_shuffled_low": low,
        f"{folder}/recorded_beats_shuffled_high": high,
    }
