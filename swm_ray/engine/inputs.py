"""What a run records of the inputs that no setting shows, and whether they have changed since."""

import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from swm_ray.buckets.path import AnyPath, as_path
from swm_ray.config.components import find_function
from swm_ray.config.data import listed_paths
from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.config.variables import expand
from swm_ray.data.dataset import RECORD
from swm_ray.engine.keys import StageKeys, stage_named, stages_of
from swm_ray.envs.factories import find_factory
from swm_ray.envs.sources import Sources, differing, find_sources, is_argument, output_hint, under
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.storage.files import file_digest
from swm_ray.storage.run_folder import RunFolder


def stage_sources(config: RunConfig, name: str, sources: Sources) -> Sources:
    """Of the settings that the stage reads. The first also answers for the method's own code."""
    stage = stage_named(config, name)
    reads = (*stage.reads, *(() if stage.needs else ("method",)))
    return under(sources, *(read + mark for read in reads for mark in ".:"))


def dataset_records(config: RunConfig) -> list[AnyPath]:
    """A file of each imported data set, by which a node shows that it can read that set."""
    return [as_path(path) / RECORD for path in listed_paths(config.flat().get("data.path"))]


def without_outputs(run: RunFolder, config: RunConfig, sources: Sources) -> Sources:
    """A path that held nothing when the run began is one that the user's code writes to."""
    later = {
        label
        for name in run.sources.keys() & stages_of(config)[:-1]
        for label in stage_sources(config, name, sources).keys() - run.sources[name].keys()
    }
    return {k: v for k, v in sources.items() if not (k in later and is_argument(k))}


def changed_inputs(run: RunFolder, config: RunConfig, name: str, sources: Sources) -> list[str]:
    """Those of a stage that the run has begun."""
    stage, used = stage_named(config, name), run.inputs[name] or ""
    other = stage.input.digest(config, run) if stage.input else ""
    if stage.input and not used.endswith(other):
        return [stage.input.label]
    if name in run.sources or stage.needs:
        return differing(run.sources.get(name, {}), sources)
    same = used == _first_release_digest(config) + other
    return [] if same else ["env.entry_point, env.kwargs or data.collector: a file"]


def run_keys(run: RunFolder, config: RunConfig, sources: Sources) -> StageKeys:
    """A run goes on under the keys with which it began, unless its inputs have changed."""
    inputs, revisions, stages = {}, {}, stages_of(config)
    for name in stages:
        if name in run.inputs and not (changed := changed_inputs(run, config, name, sources)):
            inputs[name], revisions[name] = run.inputs[name], run.revisions.get(name, 1)
        # An evaluation files its episodes under a key of its own, so it can start again.
        elif name in run.inputs and name in run.finished.keys() | run.started.keys() & stages[:-1]:
            raise InputError(
                f"{run.path}: {changed[0]} has changed since this run used it. "
                f"Undo that, or choose another --out{output_hint(changed[0])}"
            )
        else:
            stage, own = stage_named(config, name), stage_sources(config, name, sources)
            found = digest(own) if own else ""
            found += stage.input.digest(config, run) if stage.input else ""
            inputs[name] = found or (None if stage.needs else "")
    return StageKeys(config, inputs, revisions)


def warn_of_edits(run: RunFolder, config: RunConfig) -> None:
    """Stored weights run under the user's code as it is now. One file may hold a planner too."""
    keys = find_method(config.method).model_keys
    trained = (run.sources.get(stage, {}) for stage in stages_of(config)[:-1])
    before = {label: one for sources in trained for label, one in under(sources, *keys).items()}
    for label in differing(before, find_sources(config, keys))[:1] if before else ():
        notice(f"warning: {label} has changed since the run was trained")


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
    if ":" in (name := config.flat().get("data.collector", "")):
        home = getattr(find_function("data.collector", name), "__module__", None)
        found += _of_modules([home or name.partition(":")[0]], b"")
    return found


def _of_modules(names: Iterable[str], more: bytes) -> str:
    theirs = (sys.modules.get(n) for n in names if not n.startswith(("swm_ray.", "gymnasium.")))
    files = dict.fromkeys(getattr(module, "__file__", None) for module in theirs)
    content = b"".join(Path(file).read_bytes() for file in files if file) + more
    return hashlib.sha256(content).hexdigest() if content else ""
