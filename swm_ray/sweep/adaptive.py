"""Optuna's search. It is told a point's mean over seeds, so that a lucky seed leads it nowhere."""

from collections.abc import Iterable
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from swm_ray.seeds import derive_seed
from swm_ray.sweep.trials import Design, Point, Span


class OptunaSearch:
    def __init__(self, design: Design, mode: str, told: Iterable[tuple[Point, float]]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, told = design.space, list(told)
        # Choices go by their number, because a choice may be a list.
        self._distributions = {
            key: _distribution(dimension) for key, dimension in design.space.items()
        }
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=min(10, max(3, design.samples // 4)),
            seed=derive_seed(design.spec.search.seed, "optuna", len(told)) % 2**32,
        )
        self._study = optuna.create_study(
            direction="maximize" if mode == "max" else "minimize", sampler=sampler
        )
        for point, score in told:
            self.tell(point, score)

    def ask(self) -> Point:
        asked = self._study.ask(self._distributions)
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # it comes back rounded
        return {
            key: dimension.rounded(asked.params[key])
            if isinstance(dimension, Span)
            else dimension[asked.params[key]]
            for key, dimension in self._space.items()
        }

    def tell(self, point: Point, score: float) -> None:
        numbers = {
            key: point[key] if isinstance(dimension, Span) else dimension.index(point[key])
            for key, dimension in self._space.items()
        }
        self._study.add_trial(
            optuna.trial.create_trial(
                params=numbers, distributions=self._distributions, value=score
            )
        )


def _distribution(dimension: list[Any] | Span) -> BaseDistribution:
    if not isinstance(dimension, Span):
        return CategoricalDistribution(range(len(dimension)))
    low, high, log, whole = dimension
    return IntDistribution(int(low), int(high), log) if whole else FloatDistribution(low, high, log)
