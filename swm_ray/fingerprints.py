"""What a run records of the inputs that no setting shows, and whether they have changed since."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from swm_ray.config.methods import METHODS, Config, RunConfig
from swm_ray.config.stages import StageKeys, digest
from swm_ray.config.swm import SwmConfig
from swm_ray.config.variables import expand
from swm_ray.data.dataset import Dataset
from swm_ray.data.files import file_digest
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.factories import find_factory, find_function
from swm_ray.envs.sources import Sources, differing, under
from swm_ray.errors import InputError


def episode_sources(sources: Mapping[str, str]) -> Sources:
    return under(sources, "env.", "data.")


def recorded_digest(config: RunConfig) -> str:
    if not (isinstance(config, SwmConfig) and config.data.path):
        return ""
    dataset = Dataset.open(config.data.path)
    marked = [dataset.validation] if dataset.validation else []
    return digest(dataset.hash, dataset.action_bounds, dataset.choices, *marked)


def changed_inputs(run: RunFolder, config: RunConfig, sources: Sources) -> list[str]:
    """Of those from which the run's episodes came."""
    used, recorded = run.inputs[_first_stage(config)] or "", recorded_digest(config)
    if not used.endswith(recorded):
        return ["data.path: the data set"]
    if run.sources is not None:
        return differing(run.sources, sources)
    same = used == _first_release_digest(config) + recorded
    return [] if same else ["env.entry_point, env.kwargs or data.collector: a file"]


def run_keys(
    run: RunFolder, config: Config, sources: Sources, **more_inputs: str
) -> StageKeys[Config]:
    """A run goes on under the keys with which it began, unless its inputs have changed."""
    first, own = _first_stage(config), episode_sources(sources)
    inputs = {first: (digest(own) if own else "") + recorded_digest(config), **more_inputs}
    revisions = {stage: run.revisions.get(stage, 1) for stage in run.inputs}
    if first in run.inputs and not (changed := changed_inputs(run, config, sources)):
        inputs[first] = run.inputs[first] or ""
    elif first in run.finished | run.started:
        raise InputError(
            f"{run.path}: {changed[0]} has changed since this run used it. "
            "Undo that, or choose another --out"
        )
    else:
        revisions = {}
    return StageKeys(config, inputs, revisions)


def _first_stage(config: RunConfig) -> str:
    return next(iter(METHODS[config.method].stages))


def _first_release_digest(config: RunConfig) -> str:
    """Runs of 0.1.0 list no sources. They hold this hash of a few of them."""
    env, found = config.env, ""
    if env.entry_point:
        named = (os.path.expanduser(v) for v in expand(env.kwargs).values() if isinstance(v, str))
        more = b"".join(bytes.fromhex(file_digest(Path(f))) for f in named if os.path.isfile(f))
        if folder := getattr(env, "backgrounds", None):
            from swm_ray.envs.distracting.splits import select_clips

            splits = (select_clips(folder, split).clips for split in ("train", "eval"))
            more += repr([[clip.name for clip in chosen] for chosen in splits]).encode()
        found = _of_modules(find_factory(env).modules, more)
    if isinstance(config, SwmConfig) and ":" in (name := config.data.collector):
        home = getattr(find_function("data.collector", name, env.path), "__module__", None)
        found += _of_modules([home or name.partition(":")[0]], b"")
    return found


def _of_modules(names: Iterable[str], more: bytes) -> str:
    theirs = (sys.modules.get(n) for n in names if not n.startswith(("swm_ray.", "gymnasium.")))
    files = dict.fromkeys(getattr(module, "__file__", None) for module in theirs)
    content = b"".join(Path(file).read_bytes() for file in files if file) + more
    return hashlib.sha256(content).hexdigest() if content else ""
