"""The stage `init`, which copies another run's weights into this one's folder.

So the run resumes, and its workers start, wherever that other run has gone.
"""

from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import AnyPath, as_path
from swm_ray.config.methods import find_method
from swm_ray.engine.method import Measured, Stage, StageInput
from swm_ray.engine.resume import trained_config
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.storage.bundle import copy_bundle, has_bundle, read_bundle, remove_bundle
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from swm_ray.engine.context import Context


def starting_run(config: Any, run: RunFolder | None) -> RunFolder | None:
    """The one that `--init` names, unless this run has its weights already."""
    named = config.flat().get("init.run")
    return RunFolder.open(named) if named and not (run and "init" in run.finished) else None


def starting_weights(run: RunFolder, name: str) -> AnyPath | None:
    copied = run.finished["init"].facts["init"]["weights"] if "init" in run.finished else ()
    return run.path / "init" / name if name in copied else None


def is_frozen(run: RunFolder, config: Any, stage: str) -> bool:
    return starting_weights(run, stage) is not None and stage in config.init.frozen


def check_start(config: Any, run: RunFolder | None) -> None:
    if not (start := starting_run(config, run)):
        return
    if run and start.path == run.path:
        raise InputError(f"--init: {start.path} is this run itself. Choose another --out")
    if (stored := trained_config(start)).method != config.method:
        raise InputError(f"--init: that run's method is {stored.method}, not {config.method}")
    theirs, ours, keys = stored.flat(), config.flat(), find_method(config.method).shaping_keys
    for key in sorted(theirs.keys() | ours.keys()):
        if key.startswith(keys) and theirs.get(key) != ours.get(key):
            raise InputError(
                f"--init: {start.path} has {key}={theirs.get(key)}, and its weights do not fit "
                f"{ours.get(key)}. Drop that setting, or train without --init"
            )


def init_stage(*names: str) -> Stage:
    """For the weights of those names, as far as the other run has them."""

    def digests(start: RunFolder) -> dict[str, str]:
        return {
            name: start.weights_digest(name) for name in names if has_bundle(start.weights(name))
        }

    def fingerprint(config: Any, run: RunFolder) -> str:
        """A run that has gone no longer matters. Another one in its place does."""
        if "init" in run.finished and not RunFolder(as_path(config.init.run)).finished:
            return digest(run.finished["init"].facts["init"]["weights"])
        return digest(digests(RunFolder.open(config.init.run)))

    def copy(context: "Context") -> Measured:
        start = RunFolder.open(context.config.init.run)
        for name in (weights := digests(start)):
            remove_bundle(target := context.run.path / "init" / name)
            copy_bundle(start.weights(name), target)
            read_bundle(target)
        notice(f"init      {', '.join(weights)} from {start.path}")
        origin = {"run": str(start.path), "id": start.id, "env": start.config().env.name}
        return {}, {"init": origin | {"weights": weights, "frozen": context.config.init.frozen}}

    return Stage(
        "init",
        copy,
        reads=("init.frozen",),
        input=StageInput("--init: its weights", fingerprint),
        wanted=lambda config: bool(config.init.run),
    )
