"""RLlib's checkpoints in a run folder: each appears whole, and is checked before it is opened."""

import os
import shutil
from pathlib import Path
from typing import Any

from swm_ray.data.bundle import remove_bundle
from swm_ray.data.files import DamagedError, file_digest, read_json, temporary_name, write_json
from swm_ray.log import notice
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.rllib.algorithm import DreamerATC

_RECORD = "progress.json"


def save(algorithm: DreamerATC, lineage: Lineage, progress: dict[str, Any]) -> None:
    """Two are kept, in case the newer one is damaged. They share the replay's files."""
    path = lineage.checkpoint(algorithm.agent_steps)
    partial = temporary_name(path)
    try:
        algorithm.save_to_path(partial)
        digests = {}
        for file in partial.rglob("*.pkl"):
            with file.open("rb") as handle:
                os.fsync(handle.fileno())
            digests[str(file.relative_to(partial))] = file_digest(file)
        write_json(partial / _RECORD, {"progress": progress, "sha256": digests})
        remove_bundle(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    algorithm.replay.moved(partial, path)
    for step in [step for step in lineage.checkpoint_steps() if step < algorithm.agent_steps][:-1]:
        remove_bundle(lineage.checkpoint(step))


def restore(algorithm: DreamerATC, lineage: Lineage) -> dict[str, Any] | None:
    """The progress that the newest whole checkpoint holds, or None if there never was one."""
    steps = lineage.checkpoint_steps()
    for step in reversed(steps):
        path = lineage.checkpoint(step)
        try:
            record = _checked(path)
            algorithm.restore_from_path(path)
        except DamagedError:
            if step == steps[0]:
                raise
            notice(f"{path} is damaged. Going back to the checkpoint before it")
        else:
            for later in steps[steps.index(step) + 1 :]:
                remove_bundle(lineage.checkpoint(later))
            return dict(record["progress"])
    return None


def _checked(path: Path) -> dict[str, Any]:
    record = read_json(path / _RECORD)
    for name, expected in record["sha256"].items():
        if not (path / name).is_file() or file_digest(path / name) != expected:
            raise DamagedError(f"{path / name}: is missing or damaged. Restore it from a copy")
    read_json(path / "replay" / "replay.json")
    return record
