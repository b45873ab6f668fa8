"""Whether a sweep's metrics are ones that its trials will have."""

import re

from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.engine.keys import stage_named, stages_of
from swm_ray.engine.method import Forecast, Stage
from swm_ray.errors import InputError, suggest
from swm_ray.evaluation.outcomes import ANY_GROUP


def check_metric(config: RunConfig, forecast: Forecast, name: str) -> None:
    known = {
        *forecast.metrics,
        *(one for stage in _stages(config) for one in stage.metrics(config)),
    }
    if analyst := find_method(config.method).analyst:
        parts = config.flat()["analysis.after_training"]
        known |= {one for part in parts for one in analyst.metrics(config, part)}
    if not known & {name, re.sub("^([^/]+)/[^/]+/", rf"\1/{ANY_GROUP}/", name)}:
        raise InputError(f"metric: '{name}' is not one that can rank it. {suggest(name, known)}")


def check_curve(config: RunConfig, name: str) -> None:
    known = {one: key for stage in _stages(config) for one, key in stage.curves.items()}
    if name not in known:
        raise InputError(f"asha.metric: '{name}' is no curve of a trial. {suggest(name, known)}")
    if (switch := known[name]) and not config.flat()[switch]:
        raise InputError(f"asha.metric: '{name}' is not measured unless {switch} is set")


def progress(config: RunConfig, curve: str, step: int) -> float:
    """The share of its stage's budget at which a point of the curve lies."""
    (budget,) = (stage.budget for stage in _stages(config) if curve in stage.curves)
    return step / config.flat()[budget or ""]


def _stages(config: RunConfig) -> list[Stage]:
    return [stage_named(config, name) for name in stages_of(config)]
