"""Planning without a simulator: how closely a plan between two frames recovers the actions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.evaluation.outcomes import Replan, compute_metrics
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import save_episode

_PREFIXES = {"planner": "", "average": "average_", "random": "random_"}


@dataclass(frozen=True)
class Recovery:
    scores: dict[str, dict[str, float]]  # of the planner and of each baseline
    plan: Replan
    device: str

    def save(self, path: AnyPath, animation: bytes | None) -> None:
        save_episode(path, asdict(self), animation)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        stored = read_bundle(path)["outcome"]
        return cls(**stored | {"plan": Replan(**stored["plan"])})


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
    return {
        **{
            f"plan/{prefix}{name}": fmean(episode.scores[who][name] for episode in episodes)
            for who, prefix in _PREFIXES.items()
            for name in episodes[0].scores[who]
        },
        "plan/episodes": len(episodes),
        **compute_metrics([episode.plan for episode in episodes]),
    }
