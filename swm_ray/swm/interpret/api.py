"""The analyses of a Sparse World Model, in the caller's process."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from swm_ray.config.trust import trusting
from swm_ray.engine.analysis import finished_config
from swm_ray.envs.sources import find_sources
from swm_ray.errors import InputError
from swm_ray.storage.bundle import has_bundle, read_bundle
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret import atlas as _atlas
from swm_ray.swm.interpret import interventions as _interventions
from swm_ray.swm.interpret import iou as _iou
from swm_ray.swm.interpret import overlap as _overlap
from swm_ray.swm.interpret import probes as _probes
from swm_ray.swm.interpret import shifts as _shifts
from swm_ray.swm.interpret import ssim as _ssim
from swm_ray.swm.interpret.plan import AnalysisPlan
from swm_ray.swm.interpret.request import check_request
from swm_ray.swm.interpret.study import Study
from swm_ray.swm.model import WorldModel
from swm_ray.swm.settings import SwmConfig
from swm_ray.training.precision import choose_device

Folder = str | os.PathLike[str]
Result = TypeVar("Result")


def study(
    run: Folder,
    baseline: Folder | None = None,
    data: Folder | None = None,
    *,
    trust_code: bool = False,
    **sections: Mapping[str, Any],
) -> Study:
    """What the analyses of a Sparse World Model take. Its sample lies in a temporary folder."""
    folder = RunFolder.open(run)
    if "decoder" in sections:
        raise InputError("decoder: a study uses the run's own. `swm-ray analyse` trains another")
    sources = [("analyses.study", [*sections.items()])]
    if has_bundle(decoder := folder.weights("decoder")):  # frames are scored at its size
        sources.append(("its decoder", [("decoder", read_bundle(decoder)["settings"]["config"])]))
    with trusting(trust_code):
        config = finished_config(folder, data, *sources)
    if not isinstance(config, SwmConfig):
        raise InputError(f"{run}: is no Sparse World Model. A Dreamer run has `analyses.ball(run)`")
    dense = None if baseline is None else RunFolder.open(baseline).path
    with trusting(trust_code):
        check_request(folder, config, ["shifts"], dense)
    scratch = Path(tempfile.mkdtemp(prefix="swm_ray-"))
    plan = AnalysisPlan(folder.path, config, dense, scratch, scratch, find_sources(config))
    weakref.finalize(plan, shutil.rmtree, scratch, ignore_errors=True)
    return Study(plan, choose_device(config.runtime.device, "runtime.device"))


def _of_study(analysis: Callable[[Study], Result]) -> Callable[[Study], Result]:
    @wraps(analysis)
    def checked(study: Study) -> Result:
        if not isinstance(study, Study):
            raise InputError(f"{analysis.__name__} takes what `analyses.study(run)` returns")
        return analysis(study)

    return checked


atlas = _of_study(_atlas.atlas)
interventions = _of_study(_interventions.interventions)
iou = _of_study(_iou.iou)
overlap = _of_study(_overlap.overlap)
probes = _of_study(_probes.probes)
shifts = _of_study(_shifts.shifts)
ssim = _of_study(_ssim.ssim)


@_of_study
def drop_unmoved(study: Study) -> WorldModel:
    """The run's model, with a cost that leaves out the units that actions hardly move."""
    return study.model.under(blind=next(iter(study.units.values())).unmoved)
