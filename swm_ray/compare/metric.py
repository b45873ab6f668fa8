"""Which of a run's metrics is its score, and which way is better."""

import difflib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.compare.direction import Mode, direction, is_return
from swm_ray.compare.runs import Run
from swm_ray.compare.score_tables import ScoreTable
from swm_ray.compare.score_tables.header import key
from swm_ray.errors import InputError
from swm_ray.storage.sweep_folder import SweepFolder

RETURN = "eval/return_mean"
SUCCESS = "plan/success_rate"
NORMALISED = "eval/human_normalised"

# A run with no success rule has only a distance, and one with no simulator only an action error.
_USUAL = (SUCCESS, "plan/final_distance", "plan/action_error", RETURN, "score")


class Metric(NamedTuple):
    name: str | None  # None where tables of unnamed scores are the only source
    mode: Mode

    @property
    def is_return(self) -> bool:
        return self.name is None or is_return(self.name)


def metric_of_runs(
    name: str | None, sweeps: Sequence[SweepFolder], trials: Sequence[Run], loose: Sequence[Run]
) -> str | None:
    """The one that is asked for, or else the one that all sweeps and runs agree on."""
    loose = [run for run in loose if run.results]
    finished = [*trials, *loose]
    if name is None:
        usual = {_usual(run, finished) for run in loose}
        names = sorted({*usual, *(sweep.metric for sweep in sweeps)})
        if len(names) > 1:
            raise InputError(
                f"the sources are scored by {' and '.join(names)}, which cannot be ranked "
                f"together. {_choices(finished)}"
            )
        name = names[0] if names else None
    if name is not None and finished and not any(name in run.metrics for run in finished):
        close = difflib.get_close_matches(name.lower(), finished[0].metrics, n=1, cutoff=0.8)
        hint = f"Did you mean '{close[0]}'? " if close else ""
        raise InputError(f"no run has the metric '{name}'. {hint}{_choices(finished)}")
    return name


def choose_metric(
    name: str | None,
    mode: Mode | None,
    sweeps: Sequence[SweepFolder],
    tables: Mapping[AnyPath, ScoreTable],
) -> Metric:
    """The better direction is the one asked for, the one a source recorded, or the name's."""
    for path, table in tables.items():
        name = name or table.metric
        if table.metric and key(table.metric) != key(name or ""):
            raise InputError(
                f"{path}: its scores are {table.metric}, which cannot be ranked as {name}. If "
                "they are one metric, give --metric and --column score=HEADING"
            )
    recorded = {sweep.mode for sweep in sweeps if sweep.metric == name}
    modes = {mode} if mode else recorded | {one.mode for one in tables.values() if one.mode}
    if len(modes) > 1:
        raise InputError(
            f"the sources disagree on whether {name or 'the score'} should be high. Add --mode"
        )
    if not (chosen := modes.pop() if modes else direction(name or "score")):
        raise InputError(
            f"the name '{name}' does not say whether higher or lower is better. "
            "Add --mode max or --mode min"
        )
    return Metric(name, chosen)


def _usual(run: Run, runs: Sequence[Run]) -> str:
    for name in _USUAL:
        if name in run.metrics:
            return name
    raise InputError(f"{run.path}: has no success rate, return or score. {_choices(runs)}")


def _choices(runs: Sequence[Run]) -> str:
    shared = sorted(set.intersection(*(set(run.metrics) for run in runs))) if runs else []
    if not shared:
        return "The runs have no metric in common, so compare them apart"
    listed = [name for name in shared if all(name in run.results["metrics"] for run in runs)]
    more = ", or a number of analysis.json" if listed != shared else ""
    return f"Choose one with --metric: {', '.join(listed)}{more}"
