"""RLlib's checkpoints in a run folder: each appears whole, and is checked before it is opened."""

import os
import pickle
import shutil
from itertools import product
from pathlib import Path
from typing import IO, Any

from swm_ray.dreamer.rllib import mirror
from swm_ray.dreamer.rllib.algorithm import DreamerATC
from swm_ray.errors import InputError
from swm_ray.storage.bundle import remove_bundle
from swm_ray.storage.checkpoints import PROGRESS, CheckpointDir
from swm_ray.storage.files import (
    DamagedError,
    file_digest,
    read_json,
    remove_tree,
    temporary_name,
    write_json,
    writing,
)

_NEVER_READ = "class_and_ctor_args.pkl"  # by `restore_from_path`
_ARRAY_PARTS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.numeric", "_frombuffer"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("collections", "OrderedDict"),
}


def save(algorithm: DreamerATC, lineage: CheckpointDir, progress: dict[str, Any]) -> None:
    """The two that are kept share the replay's files."""
    early, step = _of_pretraining(lineage), algorithm.agent_steps
    folder, number = (lineage, step) if step else (early, algorithm.updates)
    path = mirror.local_checkpoint(folder, number)
    partial = temporary_name(path)
    try:
        with writing(path):
            algorithm.save_to_path(partial)
            digests = {}
            for file in partial.rglob("*.pkl"):
                with file.open("rb") as handle:
                    os.fsync(handle.fileno())
                digests[str(file.relative_to(partial))] = file_digest(file)
            write_json(partial / PROGRESS, {"progress": progress, "sha256": digests}, sealed=True)
            remove_bundle(path)
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    algorithm.replay.moved(partial, path)
    mirror.push(folder, number)
    folder.prune(number)
    for done in {early, mirror.working_copy(early)} if step and algorithm.pretraining else ():
        remove_tree(done.root)


def _of_pretraining(lineage: CheckpointDir) -> CheckpointDir:
    """These come before the first agent step, so they are numbered by their updates."""
    return lineage._replace(root=lineage.root / "pretraining")


def restore(
    algorithm: DreamerATC, lineage: CheckpointDir
) -> tuple[dict[str, Any] | None, list[str]]:
    """The progress of the newest whole checkpoint, or None if there never was one, and warnings.

    Checkpoints share the replay's files, so damage to one file can leave none of them whole.
    Training then goes on without that file's steps.
    """
    lineage = lineage if lineage.checkpoint_steps() else _of_pretraining(lineage)
    steps, faults = lineage.checkpoint_steps(), list[str]()
    for salvage, step in product((False, True), reversed(steps)):
        path = mirror.pull(lineage, step)
        try:
            record = _checked(path)
            lost = algorithm.replay.load(path / "replay", salvage)
        except DamagedError as error:
            faults.append(str(error).removesuffix(". Restore it from a copy"))
            continue
        algorithm.restore_from_path(path, replay=False)
        for later in steps[steps.index(step) + 1 :]:
            lineage.remove(later)
            mirror.working_copy(lineage).remove(later)
        remedy = f"{lost} steps of the replay are lost" if lost else "An earlier checkpoint is used"
        return dict(record["progress"]), [f"{fault}. {remedy}" for fault in faults[:1]]
    if faults:
        raise DamagedError(
            f"{faults[-1]}, and no other checkpoint is whole. Restore it from a copy, or delete "
            f"{lineage.root} to train from the start"
        )
    return None, []


def _checked(path: Path) -> dict[str, Any]:
    record = read_json(path / PROGRESS)
    for name, expected in record["sha256"].items():
        if not (path / name).is_file() or file_digest(path / name) != expected:
            raise DamagedError(f"{path / name}: is missing or damaged. Restore it from a copy")
    for file in path.rglob("*.pkl"):
        if file.name != _NEVER_READ:
            with file.open("rb") as handle:
                _ArraysAlone(handle, file).load()
    return record


class _ArraysAlone(pickle.Unpickler):
    """RLlib unpickles a checkpoint, and the run folder may be someone else's."""

    def __init__(self, handle: IO[bytes], file: Path) -> None:
        super().__init__(handle)
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        if (module.replace("numpy.core", "numpy._core"), name) not in _ARRAY_PARTS:
            raise InputError(
                f"{self._file}: holds more than numbers ({module}.{name}), so it is not opened. "
                "Restore the checkpoint from a copy"
            )
        return super().find_class(module, name)
