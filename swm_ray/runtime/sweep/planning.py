"""All that is settled about a sweep before Ray starts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swm_ray.config.methods import RunConfig
from swm_ray.config.specs import Ranking, Spec
from swm_ray.config.stages import StageKeys, digest, stages_of
from swm_ray.config.trials import Trial
from swm_ray.data.sweep_folder import Status
from swm_ray.errors import InputError
from swm_ray.runtime import preflight
from swm_ray.runtime.metric_names import check_metric, usual_metric
from swm_ray.runtime.resources import Node
from swm_ray.runtime.sweep.pruning import check_curve
from swm_ray.runtime.sweep.queue import Queue
from swm_ray.runtime.sweep.sizes import trial_size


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
    usual, checked, envs = {}, set(), preflight.TriedEnvs()
    for trial in trials:
        config = trial.config
        if (key := digest(config.model_dump(mode="json", exclude={"seed"}))) in checked:
            continue
        checked.add(key)
        try:
            sample = preflight.check_training(config, has_backbone=False, envs=envs)
            if spec.metric:
                check_metric(config, sample, spec.metric)
            if spec.asha.metric:
                check_curve(config, spec.asha.metric)
        except InputError as error:
            raise InputError(f"trial {trial.name}: {error}") from None
        usual[usual_metric(config, sample)] = trial.name
    if spec.metric and spec.mode:
        return Ranking(spec.metric, spec.mode)
    if len(usual) > 1:
        kinds = " and ".join(f"{name} by {metric}" for (metric, _), name in usual.items())
        raise InputError(f"the trials are scored differently: {kinds}. Give a metric and a mode")
    return next(iter(usual))


def shared_stages(trials: Sequence[Trial]) -> list[dict[str, int]]:
    """For each trial, a number for each stage. Trials with the same number share its output."""
    numbers: dict[str, dict[str, int]] = {}
    rows = []
    for trial in trials:
        keys = StageKeys[RunConfig](trial.config, {})
        row = {}
        for stage in stages_of(trial.config):
            known = numbers.setdefault(stage, {})
            cached = trial.config.method == "swm" and stage != "plan"
            key = keys.output(stage) if cached else trial.name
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
