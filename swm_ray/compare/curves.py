"""Curves of whole methods: the mean over seeds and tasks, inside a bootstrap band."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.compare import aggregates
from swm_ray.compare.bootstrap import Estimate, Sample, bootstrap
from swm_ray.compare.curve_tables import common_steps
from swm_ray.compare.phrases import some
from swm_ray.compare.ranking import Comparison, Standing
from swm_ray.compare.runs import Run
from swm_ray.data.labels import label
from swm_ray.errors import InputError
from swm_ray.storage.bundle import usable
from swm_ray.storage.run_folder import RunFolder

SUCCESS_BY_PLANS = "replan/success_rate"

_THRESHOLDS = 200

Points = Sequence[tuple[float, float]]


class Band(NamedTuple):
    x: list[float]
    y: list[Estimate]


def profiles(comparison: Comparison, standings: Sequence[Standing]) -> dict[str, Band]:
    """The share of each method's runs that are better than each score."""
    scores = np.unique(np.concatenate([standing.sample.scores for standing in standings]))
    if len(scores) > _THRESHOLDS:
        scores = np.quantile(scores, np.linspace(0, 1, _THRESHOLDS), method="nearest")
    margin = 0.03 * (np.ptp(scores) or abs(scores[0]) or 1)
    thresholds = np.array([scores[0] - margin, *scores, scores[-1] + margin])
    sign = -1 if comparison.scale.metric.mode == "min" else 1
    bands = {}
    for standing in standings:
        sample = Sample([sign * task for task in standing.sample.tasks])
        share = partial(aggregates.profile, sample, thresholds=sign * thresholds)
        shares = bootstrap(share, sample, seed=comparison.options.seed)
        bands[standing.name] = Band(thresholds.tolist(), shares)
    return bands


class Curves:
    """Those of some methods' runs. A method has a curve only if every one of its runs does."""

    def __init__(self, comparison: Comparison, standings: Sequence[Standing]) -> None:
        self._scale, self._seed = comparison.scale, comparison.options.seed
        self._unread: list[str] = []
        self._stored = {
            standing.name: {
                task: [self._read(entry.run) if entry.run else {} for entry in entries]
                for task, entries in standing.entries.items()
            }
            for standing in standings
        }

    @property
    def warnings(self) -> list[str]:
        text = f"Training curves are missing, as the weights of {some(self._unread)} are damaged"
        return [label(f"{text} or gone")] if self._unread else []

    def learning(self, name: str, only: str | None = None) -> dict[str, Band]:
        """Over the steps that all of a method's runs reached. One task's returns stay raw."""
        bands = {}
        for method, tasks in self._complete([name], only).items():
            runs = {
                task: [np.array(run[name], float) for run in own] for task, own in tasks.items()
            }
            steps = common_steps([run[:, 0] for own in runs.values() for run in own])
            if not len(steps):
                continue
            values = {
                task: [np.interp(steps, run[:, 0], run[:, 1]) for run in own]
                for task, own in runs.items()
            }
            if name.endswith("/return") and not only:
                values = {
                    task: [np.array([self._scale.of_return(task, y) for y in run]) for run in own]
                    for task, own in values.items()
                }
            bands[method] = Band(steps.tolist(), self._mean(Sample(list(values.values()))))
        return bands

    def success(self, cost: str) -> dict[str, Band]:
        """After each number of plans, against the mean cost of an episode so far."""
        names, bands = [f"replan/{cost}", SUCCESS_BY_PLANS], {}
        for method, tasks in self._complete(names, None).items():
            plans = max(len(run[SUCCESS_BY_PLANS]) for own in tasks.values() for run in own)
            spent, solved = (
                Sample([[_held(run[name], plans) for run in own] for own in tasks.values()])
                for name in names
            )
            bands[method] = Band((spent.weights @ spent.scores).tolist(), self._mean(solved))
        return bands

    def _mean(self, sample: Sample) -> list[Estimate]:
        return bootstrap(partial(aggregates.mean, sample), sample, seed=self._seed)

    def _complete(
        self, names: Sequence[str], only: str | None
    ) -> dict[str, dict[str, list[Mapping[str, Points]]]]:
        chosen = {
            method: {task: runs for task, runs in tasks.items() if only in (None, task)}
            for method, tasks in self._stored.items()
        }
        return {
            method: tasks
            for method, tasks in chosen.items()
            if tasks and all(run.get(n) for runs in tasks.values() for run in runs for n in names)
        }

    def _read(self, run: Run) -> Mapping[str, Points]:
        weights = [*run.path.glob("weights/[!.]*")]
        if not (weights and all(map(usable, weights))):
            self._unread.append(str(run.path))
        return dict(run.results.get("curves", {})) | RunFolder(run.path).curves()


def table_bands(comparison: Comparison, task: str) -> dict[str, Band]:
    """Those of `--curves`, by agent step."""
    runs = (entry.run for entry in comparison.entries if entry.run and entry.task == task)
    repeats, bands = {run.config.get("env.action_repeat", 1) for run in runs}, {}
    curves = [curve for curve in comparison.table_curves if curve.is_of(task)]
    for curve in curves:
        if curve.counts_frames and len(repeats) != 1:
            raise InputError(
                f"--curves: the runs on {task} have no one env.action_repeat by which to divide "
                "its environment steps. Give the table a column `agent_steps`"
            )
        repeat = min(repeats) if curve.counts_frames else 1
        namesakes = [other for other in curves if other.name == curve.name]
        apart = [curve.task] * (len({other.task for other in namesakes}) > 1)
        apart += [label(curve.table)] * (len({other.table for other in namesakes}) > 1)
        name = f"{curve.name} ({', '.join(apart) or 'table'})"
        bands[name] = Band([x / repeat for x in curve.steps], curve.returns)
    return bands


def _held(points: Points, length: int) -> NDArray:
    """A run's curve stops when its last episode ends, and nothing changes after that."""
    return np.pad([value for _, value in points], (0, length - len(points)), mode="edge")
