"""A sweep's folder: `sweep.json`, which lists the trials, and one run folder for each."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from swm_ray.data.files import DamagedError, read_json, write_json

INDEX = "sweep.json"

Status = Literal["pending", "finished", "pruned", "failed"]


@dataclass
class TrialRecord:
    name: str  # of its run folder, which lies in the sweep's
    env: str
    seed: int
    settings: dict[str, Any]  # the swept keys, apart from the environment and the seed
    status: Status = "pending"
    error: str | None = None
    nodes: list[str] = field(default_factory=list)  # one for each attempt


@dataclass
class SweepFolder:
    path: Path
    id: str
    name: str
    metric: str
    mode: Literal["max", "min"]
    spec: dict[str, Any]
    trials: list[TrialRecord]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        folder = Path(path).expanduser().absolute()
        stored = read_json(folder / INDEX)
        try:
            stored["trials"] = [TrialRecord(**trial) for trial in stored["trials"]]
            return cls(folder, **stored)
        except (KeyError, TypeError):
            raise DamagedError(f"{folder / INDEX}: is damaged. Restore it from a copy") from None

    def save(self) -> None:
        write_json(self.path / INDEX, {k: v for k, v in asdict(self).items() if k != "path"})
