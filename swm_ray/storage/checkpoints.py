"""Where the training of one model keeps its state."""

from pathlib import Path
from typing import NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.storage.bundle import MANIFEST, remove_bundle
from swm_ray.storage.locks import Lock

PROGRESS = "progress.json"  # the record of a checkpoint that is no bundle

Curves = dict[str, list[tuple[int, float]]]


class CheckpointDir(NamedTuple):
    """The folder of one model's training, shared by every budget."""

    root: AnyPath
    record: str = MANIFEST  # the file of a checkpoint that is written last

    def lock(self) -> Lock:
        return Lock(self.root / ".lock", guarded=self.root)

    def export(self, steps: int) -> AnyPath:
        return self.root / f"steps-{steps}"

    def checkpoint(self, step: int) -> AnyPath:
        return self.root / "checkpoints" / f"{step:012d}"

    def checkpoint_steps(self) -> list[int]:
        """In a bucket, one that lacks its record has not been uploaded whole."""
        found = (self.root / "checkpoints").glob("[0-9]*")
        whole = (one for one in found if isinstance(one, Path) or (one / self.record).is_file())
        return sorted(int(path.name) for path in whole)

    def remove(self, step: int) -> None:
        remove_bundle(self.checkpoint(step), self.record)

    def prune(self, newest: int) -> None:
        """Keep one earlier checkpoint, in case that one is damaged, and any of a larger budget."""
        spare = max((step for step in self.checkpoint_steps() if step < newest), default=0)
        for step in [int(path.name) for path in (self.root / "checkpoints").glob("[0-9]*")]:
            if step < spare:
                self.remove(step)
