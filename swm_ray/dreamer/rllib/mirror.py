"""Checkpoints in a bucket. RLlib writes and reads them on this node, in the same layout."""

from functools import cache
from pathlib import Path
from typing import cast

from swm_ray.buckets.path import BucketPath
from swm_ray.buckets.service import side_by_side
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.downloads import download
from swm_ray.storage.files import temporary_name
from swm_ray.storage.node_cache import own_scratch


@cache
def working_copy(lineage: CheckpointDir) -> CheckpointDir:
    if isinstance(lineage.root, Path):
        return lineage
    return lineage._replace(root=temporary_name(own_scratch() / "checkpoints"))


def local_checkpoint(lineage: CheckpointDir, step: int) -> Path:
    return cast(Path, working_copy(lineage).checkpoint(step))


def pull(lineage: CheckpointDir, step: int) -> Path:
    path = local_checkpoint(lineage, step)
    if isinstance(stored := lineage.checkpoint(step), BucketPath) and not path.exists():
        download(stored, path)
    return path


def push(lineage: CheckpointDir, step: int) -> None:
    """A replay file that the checkpoint before holds too is copied inside the bucket."""
    if not isinstance(target := lineage.checkpoint(step), BucketPath):
        return
    path, steps = local_checkpoint(lineage, step), working_copy(lineage).checkpoint_steps()
    before = max((one for one in steps if one < step), default=step)
    earlier, stored = local_checkpoint(lineage, before), lineage.checkpoint(before)

    def send(name: str) -> None:
        same = (
            before < step and (earlier / name).exists() and (earlier / name).samefile(path / name)
        )
        (target / name).copy_from(stored / name if same else path / name)

    lineage.remove(step)
    names = {str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()}
    side_by_side(send, names - {lineage.record})
    (target / lineage.record).write_bytes((path / lineage.record).read_bytes())
    working_copy(lineage).prune(step)
