"""The analyses of `swm-ray analyse` as functions. They need no Ray, and change no run folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swm_ray.analysis.inside import ball as _ball
from swm_ray.analysis.inside.atlas import atlas
from swm_ray.analysis.inside.brief import Brief
from swm_ray.analysis.inside.finding import Finding
from swm_ray.analysis.inside.interventions import interventions
from swm_ray.analysis.inside.iou import iou
from swm_ray.analysis.inside.overlap import overlap
from swm_ray.analysis.inside.probes import probes
from swm_ray.analysis.inside.request import check_request, finished_config
from swm_ray.analysis.inside.shifts import shifts
from swm_ray.analysis.inside.ssim import ssim
from swm_ray.analysis.inside.study import Study
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import read_bundle
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.loading import build_env
from swm_ray.errors import InputError
from swm_ray.precision import choose_device
from swm_ray.sparse.world_model import WorldModel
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


def study(
    run: Folder,
    baseline: Folder | None = None,
    data: Folder | None = None,
    **sections: Mapping[str, Any],
) -> Study:
    """What the analyses of a Sparse World Model take. Its sample lies in a temporary folder."""
    folder = RunFolder.open(run)
    sources = [("analyses.study", [*sections.items()])]
    if (decoder := folder.weights("decoder")).exists():  # frames are scored at its size
        sources.append(("its decoder", [("decoder", read_bundle(decoder)["settings"]["config"])]))
    config = finished_config(folder, data, *sources)
    if not isinstance(config, SwmConfig):
        raise InputError(f"{run}: is a Dreamer run. Its analysis is `analyses.ball(run)`")
    dense = None if baseline is None else RunFolder.open(baseline).path
    check_request(folder, config, ["shifts"], dense)
    scratch = Path(tempfile.mkdtemp(prefix="swm_ray-"))
    brief = Brief(folder.path, config, dense, scratch, scratch)
    weakref.finalize(brief, shutil.rmtree, scratch, ignore_errors=True)
    return Study(brief, choose_device(config.runtime.device, "runtime.device"))


def drop_unmoved(study: Study) -> WorldModel:
    """The run's model, with a cost that leaves out the units that actions hardly move."""
    return study.model.under(blind=next(iter(study.units.values())).unmoved)


def ball(run: Folder, **sections: Mapping[str, Any]) -> Finding:
    """How well a Dreamer run's latent state holds the ball."""
    folder = RunFolder.open(run)
    config = finished_config(folder, None, ("analyses.ball", sections.items()))
    if not isinstance(config, DreamerConfig):
        raise InputError(f"{run}: is no Dreamer run. Its analyses take `analyses.study(run)`")
    agent = load_agent(folder, config, choose_device(config.runtime.device, "runtime.device"))
    with build_env(config.env, "eval") as env:
        return _ball.ball(agent, env, config.analysis.steps, config.eval_seed)
