"""All that is settled about a sweep before Ray starts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swm_ray.cluster.resources import Node
from swm_ray.config.methods import find_method
from swm_ray.engine.checks import check_training
from swm_ray.engine.keys import StageKeys, stage_named, stages_of
from swm_ray.engine.method import Ranking
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.storage.sweep_folder import Status
from swm_ray.sweep.metric_names import check_curve, check_metric
from swm_ray.sweep.queue import Queue
from swm_ray.sweep.sizes import trial_size
from swm_ray.sweep.specs import Spec
from swm_ray.sweep.trials import Trial


class Listed(NamedTuple):
    """A trial, as a dry run shows it."""

    name: str
    env: str
    seed: int
    settings: dict[str, Any]  # the swept keys
    stages: dict[str, int]  # as `shared_stages` numbers them
    status: Status


def check_trials(spec: Spec, trials: Sequence[Trial]) -> Ranking:
    trial_size(spec.resources, [trial.config for trial in trials], [Node(2**20, 1)], 1)
    _check_alike(trials)
    usual, checked, memo = {}, set(), dict[Any, Any]()
    for trial in trials:
        config = trial.config
        if (key := digest(config.model_dump(mode="json", exclude={"seed"}))) in checked:
            continue
        checked.add(key)
        try:
            forecast = check_training(config, None, memo)
            if spec.metric:
                check_metric(config, forecast, spec.metric)
            if spec.asha.metric:
                check_curve(config, spec.asha.metric)
        except InputError as error:
            raise InputError(f"trial {trial.name}: {error}") from None
        usual[forecast.ranking] = trial.name
    if spec.metric and spec.mode:
        return Ranking(spec.metric, spec.mode)
    if len(usual) > 1:
        kinds = " and ".join(f"{name} by {metric}" for (metric, _), name in usual.items())
        raise InputError(f"the trials are scored differently: {kinds}. Give a metric and a mode")
    return next(iter(usual))


def _check_alike(trials: Sequence[Trial]) -> None:
    """One task's trials would otherwise differ in far more than their names say."""
    swept = {key for trial in trials for key in trial.settings}
    for key in {*find_method(trials[0].config.method).implied_keys} - swept:
        first: dict[str, tuple[str, Any]] = {}
        for trial in trials:
            value = trial.config.flat().get(key)
            name, theirs = first.setdefault(trial.config.env.name, (trial.name, value))
            if value != theirs:
                raise InputError(
                    f"the trials {name} ({theirs}) and {trial.name} ({value}) differ in {key}, "
                    "which the preset chooses from their other settings. Set it, or sweep it"
                )


def shared_stages(trials: Sequence[Trial]) -> list[dict[str, int]]:
    """For each trial, a number for each stage. Trials with the same number share its output."""
    numbers: dict[str, dict[str, int]] = {}
    rows = []
    for trial in trials:
        keys = StageKeys(trial.config, {})
        row = {}
        for stage in stages_of(trial.config):
            known = numbers.setdefault(stage, {})
            key = keys.output(stage) if stage_named(trial.config, stage).cached else trial.name
            row[stage] = known.setdefault(key, len(known) + 1)
        rows.append(row)
    return rows


def listing(queue: Queue) -> list[Listed]:
    queue.settle()
    trials = list(queue.trials.values())
    return [
        Listed(name, config.env.name, config.seed, settings, stages, queue.record(name).status)
        for (name, settings, config), stages in zip(trials, shared_stages(trials), strict=True)
    ]
