"""A sweep's folder: `sweep.json`, which lists the trials, and one run folder for each."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from swm_ray.buckets.path import AnyPath, Named, reached
from swm_ray.storage.files import DamagedError, read_json, write_json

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
    judged: list[tuple[float, float]] = field(default_factory=list)  # ASHA's progress and score
    tracked: str | None = None  # a hash of the tracking address that has its whole record


@dataclass
class SweepFolder:
    path: AnyPath
    id: str
    name: str
    metric: str
    mode: Literal["max", "min"]
    spec: dict[str, Any]
    trials: list[TrialRecord]
    points: list[dict[str, Any]] = field(default_factory=list)  # that Optuna chose, in order

    @classmethod
    def open(cls, path: Named) -> Self:
        folder = reached(path).absolute()
        stored = read_json(folder / INDEX)
        try:
            stored["trials"] = [TrialRecord(**trial) for trial in stored["trials"]]
            return cls(folder, **stored)
        except (KeyError, TypeError):
            raise DamagedError(f"{folder / INDEX}: is damaged. Restore it from a copy") from None

    def log(self, trial: str) -> AnyPath:
        return self.path / "logs" / f"{trial}.txt"

    def save(self) -> None:
        write_json(self.path / INDEX, {k: v for k, v in asdict(self).items() if k != "path"})
