"""Planning under colours, backgrounds and lights that no model has seen."""

from typing import Any

import numpy as np

from swm_ray.storage.finding import Finding, UnavailableError
from swm_ray.swm.interpret.conditions import Condition
from swm_ray.swm.interpret.plan import looks_of
from swm_ray.swm.interpret.sampling import square
from swm_ray.swm.interpret.study import NO_BASELINE, Study

_PICTURE = 128


def shifts(study: Study) -> Finding:
    """The same tasks under each look, with all units in the cost and with those that move."""
    if reason := study.plan.cannot_plan:
        raise UnavailableError(reason)
    if not looks_of(study.config):
        raise UnavailableError("analysis.shifts.looks names no other look of this environment")
    looks = {"none": None} | {look: look for look in looks_of(study.config)}
    numbers: dict[str, Any] = {
        "looks": list(looks),
        "planner": study.protocol,
        "dense": NO_BASELINE,
    }
    for name, units in study.units.items():
        numbers[name] = {
            "units": units.space.channels,
            "moved_units": int((~units.unmoved.held).sum()),
            "looks": {
                label: {
                    "all_units": study.planning(Condition(name, look=look)),
                    "moved_units": study.planning(Condition(name, look=look, drops=True)),
                }
                for label, look in looks.items()
            },
        }
    starts = (study.task(0, look)[2].start.observation["image"] for look in looks.values())
    return Finding(numbers, {"looks": np.stack([square(frame, _PICTURE) for frame in starts])})
