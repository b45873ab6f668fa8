"""Which of a run's metrics is its score, and which way is better."""

import difflib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from swm_ray.analysis.comparison.runs import Run
from swm_ray.data.sweep_folder import SweepFolder
from swm_ray.errors import InputError

Mode = Literal["max", "min"]

RETURN = "eval/return_mean"
SUCCESS = "plan/success_rate"
NORMALISED = "eval/human_normalised"

# A run with no success rule has only a distance, and one with no simulator only an action error.
_USUAL = {"swm": (SUCCESS, "plan/final_distance", "plan/action_error"), "dreamer": (RETURN,)}
_COSTS = ("loss", "error", "distance", "seconds", "token_ops", "flops", "dead_fraction")


class Metric(NamedTuple):
    name: str | None  # None where tables are the only source
    mode: Mode

    @property
    def is_return(self) -> bool:
        return self.name in (None, RETURN, "held_out/return")


def choose_metric(
    name: str | None,
    mode: Mode | None,
    sweeps: Sequence[SweepFolder],
    trials: Sequence[Run],
    loose: Sequence[Run],
) -> Metric:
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
    modes = {mode} if mode else {sweep.mode for sweep in sweeps if sweep.metric == name}
    if len(modes) > 1:
        raise InputError(f"the sweeps disagree on whether {name} should be high. Add --mode")
    is_cost = any(word in (name or "") for word in _COSTS)
    return Metric(name, modes.pop() if modes else "min" if is_cost else "max")


def _usual(run: Run, runs: Sequence[Run]) -> str:
    names = _USUAL.get(run.results["method"], ("score",))
    for name in names:
        if name in run.metrics:
            return name
    raise InputError(f"{run.path}: has no {names[0]}. {_choices(runs)}")


def _choices(runs: Sequence[Run]) -> str:
    shared = sorted(set.intersection(*(set(run.metrics) for run in runs))) if runs else []
    if not shared:
        return "The runs have no metric in common, so compare them apart"
    listed = [name for name in shared if all(name in run.results["metrics"] for run in runs)]
    more = ", or a number of analysis.json" if listed != shared else ""
    return f"Choose one with --metric: {', '.join(listed)}{more}"
