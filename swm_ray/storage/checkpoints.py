"""Where the training of one model keeps its state."""

from pathlib import Path
from typing import NamedTuple

from swm_ray.storage.bundle import remove_bundle

Curves = dict[str, list[tuple[int, float]]]


class CheckpointDir(NamedTuple):
    """The folder of one model's training, shared by every budget."""

    root: Path

    @property
    def lock(self) -> Path:
        return self.root / ".lock"

    def export(self, steps: int) -> Path:
        return self.root / f"steps-{steps}"

    def checkpoint(self, step: int) -> Path:
        return self.root / "checkpoints" / f"{step:012d}"

    def checkpoint_steps(self) -> list[int]:
        return sorted(int(path.name) for path in (self.root / "checkpoints").glob("[0-9]*"))

    def prune(self, newest: int) -> None:
        """Keep one earlier checkpoint, in case that one is damaged, and any of a larger budget."""
        for step in [step for step in self.checkpoint_steps() if step < newest][:-1]:
            remove_bundle(self.checkpoint(step))
