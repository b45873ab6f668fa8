"""The analyses of `swm-ray analyse` as functions. They need no Ray, and change no run folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from swm_ray.analysis.inside import atlas as _atlas
from swm_ray.analysis.inside import ball as _ball
from swm_ray.analysis.inside import interventions as _interventions
from swm_ray.analysis.inside import iou as _iou
from swm_ray.analysis.inside import overlap as _overlap
from swm_ray.analysis.inside import probes as _probes
from swm_ray.analysis.inside import shifts as _shifts
from swm_ray.analysis.inside import ssim as _ssim
from swm_ray.analysis.inside.brief import Brief
from swm_ray.analysis.inside.finding import Finding
from swm_ray.analysis.inside.request import check_request, finished_config
from swm_ray.analysis.inside.study import Study
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import read_bundle
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import build_env
from swm_ray.envs.sources import find_sources
from swm_ray.errors import InputError
from swm_ray.precision import choose_device
from swm_ray.sparse.world_model import WorldModel
from swm_ray.trust import require_trust
from swm_ray.weights import load_agent

__all__ = [
    "atlas",
    "ball",
    "drop_unmoved",
    "interventions",
    "iou",
    "overlap",
    "probes",
    "shifts",
    "ssim",
    "study",
]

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
    if (decoder := folder.weights("decoder")).exists():  # frames are scored at its size
        sources.append(("its decoder", [("decoder", read_bundle(decoder)["settings"]["config"])]))
    config = require_trust(finished_config(folder, data, *sources), folder.config_path, trust_code)
    if not isinstance(config, SwmConfig):
        raise InputError(f"{run}: is a Dreamer run. Its analysis is `analyses.ball(run)`")
    dense = None if baseline is None else RunFolder.open(baseline).path
    check_request(folder, config, ["shifts"], dense)
    scratch = Path(tempfile.mkdtemp(prefix="swm_ray-"))
    brief = Brief(folder.path, config, dense, scratch, scratch, find_sources(config))
    weakref.finalize(brief, shutil.rmtree, scratch, ignore_errors=True)
    return Study(brief, choose_device(config.runtime.device, "runtime.device"))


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


def ball(run: Folder, *, trust_code: bool = False, **sections: Mapping[str, Any]) -> Finding:
    """How well a Dreamer run's latent state holds the ball."""
    folder = RunFolder.open(run)
    config = finished_config(folder, None, ("analyses.ball", sections.items()))
    config = require_trust(config, folder.config_path, trust_code)
    if not isinstance(config, DreamerConfig):
        raise InputError(f"{run}: is no Dreamer run. Its analyses take `analyses.study(run)`")
    agent = load_agent(folder, config, choose_device(config.runtime.device, "runtime.device"))
    with build_env(config.env, "eval") as env:
        return _ball.ball(agent, env, config.analysis.steps, config.eval_seed)
