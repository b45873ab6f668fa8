"""What zeroing or clamping units does to frames, predictions and plans."""

from statistics import fmean
from typing import Any

import numpy as np
import torch

from swm_ray.sparse.edits import Edit
from swm_ray.storage.finding import Finding
from swm_ray.swm.interpret.clips import ClipWindows
from swm_ray.swm.interpret.conditions import EDITS, Condition
from swm_ray.swm.interpret.image_scores import squared_error
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.study import NO_BASELINE, Study

_WINDOWS = 128
_RANDOM_DRAWS = 4
_SHOWN = 6


def interventions(study: Study) -> Finding:
    """Chosen units beside as many random ones, which are drawn anew for each task."""
    clips, windows = study.held_out, study.windows(1, _WINDOWS)
    numbers: dict[str, Any] = {
        "level": study.settings.interventions.level,
        "planner": study.protocol,
        "dense": NO_BASELINE,
    }
    arrays = {"true": clips.read("pictures", windows.rows[:_SHOWN])}
    for name, units in study.units.items():
        space, shown = units.space, units.space.read(clips, windows.rows[:_SHOWN])
        numbers[name] = {"units": units.chosen.tolist(), "rule": units.rule}
        for kind in (None, *EDITS):
            draws = range(_RANDOM_DRAWS if kind and kind.endswith("random") else 1)
            edits = [units.edit(kind, draw) if kind else None for draw in draws]
            effects = [effect(study, space, windows, edit) for edit in edits]
            numbers[name][kind or "none"] = {
                **{key: fmean(one[key] for one in effects) for key in effects[0]},
                "planning": study.planning(Condition(name, edit=kind)),
            }
            arrays[f"{name}/{kind or 'none'}"] = study.draw(
                space, edits[0](shown) if edits[0] else shown
            )
    return Finding(numbers, arrays)


def effect(study: Study, space: Space, windows: ClipWindows, edit: Edit | None) -> dict[str, float]:
    """Each change is in units of the difference between two unrelated frames, as it is squared."""
    clips = study.held_out
    sums = np.zeros((2, 2))
    for part in windows.parts(max(2, space.at_once // windows.context)):
        visual, predicted = space.read(clips, part.rows), space.imagine(clips, part)[:, 0]
        frames, changed = (
            study.draw(space, one) for one in (visual, edit(visual) if edit else visual)
        )
        sums[0] += [
            squared_error(one, frames).sum() for one in (changed, np.roll(frames, 1, axis=0))
        ]
        # The held units differ by decree, so only the others count.
        free = ~edit.held if edit else slice(None)
        others = space.imagine(clips, part, edit)[:, 0], predicted.roll(1, dims=0)
        sums[1] += [float((one - predicted)[..., free].square().sum()) for one in others]
    frame, prediction = (change / unit if unit else 0.0 for change, unit in sums.tolist())
    variance = space.variance.sum(dim=0)
    held = variance[edit.held].sum() if edit else torch.zeros(())
    return {
        "frame_change": frame,
        "prediction_change": prediction,
        "variance_share": float(held) / (float(variance.sum()) or 1),
    }
