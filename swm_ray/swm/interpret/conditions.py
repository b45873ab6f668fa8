"""The conditions under which an analysis has a model plan, and how it scores them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from swm_ray.envs import moments
from swm_ray.envs.factories import Env
from swm_ray.envs.loading import build_env
from swm_ray.errors import InputError
from swm_ray.evaluation.outcomes import Outcome
from swm_ray.evaluation.statistics import wilson_interval
from swm_ray.swm.settings import SwmConfig

EDITS = ("zero_chosen", "zero_random", "mean_chosen", "mean_random", "clamp_chosen", "clamp_random")


class Condition(NamedTuple):
    space: str
    edit: str | None = None
    look: str | None = None
    drops: bool = False  # whether the cost leaves out the units that actions don't move


def look_env(config: SwmConfig, look: str | None, checked: bool = False) -> Env:
    """The run's environment under one of `analysis.shifts.looks`, or as it is."""
    arguments = config.analysis.shifts.looks[look] if look else None
    changed = config.env.model_copy(update={"kwargs": config.env.kwargs | (arguments or {})})
    try:
        env = build_env(changed)
        if checked:
            with build_env(config.env) as plain:
                before, after = (moments.reset(one, 0).observation for one in (plain, env))
            if np.array_equal(before["image"], after["image"]):
                raise InputError("it leaves the frames as they are. Give arguments that alter them")
    except InputError as error:
        raise InputError(f"analysis.shifts.looks.{look}: {error}" if look else error) from None
    return env


def planning_score(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Without a success rule, only the distances."""
    score = {"tasks": len(outcomes)} | {
        name: fmean(outcome.endings[who].errors["distance"] for outcome in outcomes)
        for who, name in (("planner", "distance"), ("random", "random_distance"))
    }
    if outcomes[0].solved is not None:
        solved = sum(bool(outcome.solved) for outcome in outcomes)
        score["success_rate"] = solved / len(outcomes)
        score["low"], score["high"] = wilson_interval(solved, len(outcomes))
        score["random_success_rate"] = fmean(bool(o.endings["random"].solved) for o in outcomes)
    return score
