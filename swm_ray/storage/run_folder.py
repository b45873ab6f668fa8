"""A run's folder: its files, and what has begun and finished in it."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from swm_ray.buckets.path import AnyPath, Named, reached
from swm_ray.config.resolve import read_config
from swm_ray.config.run import RunConfig
from swm_ray.config.variables import hide_in_settings
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.storage.analysis_record import FILE, analysis_metrics, read_analysis
from swm_ray.storage.bundle import MANIFEST, read_bundle
from swm_ray.storage.files import DamagedError, read_json, write_json


@dataclass
class StageRecord:
    """A finished stage."""

    key: str
    settings: dict[str, Any]
    seconds: float
    metrics: dict[str, float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class RunFolder:
    def __init__(self, path: AnyPath) -> None:
        self.path = path
        self.config_path = path / "config.yaml"
        self.results_path = path / "results.json"
        self.report_path = path / "report.html"
        self.analysis_path = path / FILE
        self.analyses_path = path / "analyses"
        self.excerpts_path = path / "held_out"
        self.state_path = path / "state.json"
        self.read_state()

    @classmethod
    def open(cls, path: Named) -> Self:
        run = cls(reached(path).absolute())
        if not run.state_path.exists():
            cause = "has no state.json" if run.path.is_dir() else "is no folder"
            raise InputError(f"{path}: {cause}, so it is not a run. Name the --out of a `train`")
        return run

    def config(self) -> RunConfig:
        return read_config(self.config_path)

    def weights(self, name: str) -> AnyPath:
        return self.path / "weights" / name

    def weights_digest(self, name: str) -> str:
        return digest(read_bundle(self.weights(name))["files"])

    def metrics(self, stages: Iterable[str] | None = None) -> dict[str, float]:
        records = map(self.finished.__getitem__, stages or self.finished)
        return {name: value for done in records for name, value in done.metrics.items()}

    def score(self, metric: str) -> float | None:
        """A metric of a stage or of an analysis."""
        return (self.metrics() | analysis_metrics(read_analysis(self.path))).get(metric)

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Those of the finished stages and of all weights, by metric name."""
        curves = {}
        for done in self.finished.values():
            curves.update(done.facts.get("curves", {}))
        for bundle in map(
            self.weights, sorted(one.name for one in self.path.glob("weights/[!.]*"))
        ):
            with suppress(DamagedError):  # whoever loads those weights says so
                for name, points in read_json(bundle / MANIFEST).get("curves", {}).items():
                    curves[name if "/" in name else f"{bundle.name}/{name}"] = points
        return curves

    def evaluation(self, key: str) -> AnyPath:
        return self.path / "evaluations" / key

    def start(
        self,
        stage: str,
        settings: dict[str, Any],
        fingerprint: str | None,
        revision: int,
        sources: dict[str, str],
    ) -> None:
        """`sources` are the hashes of the user's files that the stage runs or reads."""
        if stage not in self.sources or self.inputs.get(stage) != fingerprint:
            self.sources[stage] = sources
        self.started[stage], self.inputs[stage] = settings, fingerprint
        self.revisions[stage] = revision
        self.save()

    def abandon(self, stage: str) -> None:
        """Let the next command change a stage's settings, since these ones failed."""
        self.started.pop(stage, None)
        self.save()

    def finish(self, stage: str, record: StageRecord) -> None:
        self.finished[stage] = record
        self.abandon(stage)

    def read_state(self) -> None:
        state = read_json(self.state_path) if self.state_path.is_file() else {}
        self.id: str = state.get("id") or secrets.token_hex(8)
        self.first_release: bool = state.get("first_release", bool(state))  # begun by 0.1.0
        self.inputs: dict[str, str | None] = state.get("inputs", {})
        self.started: dict[str, dict[str, Any]] = hide_in_settings(state.get("started", {}))
        self.revisions: dict[str, int] = state.get("revisions", {})
        self.sources: dict[str, dict[str, str]] = state.get("sources", {})
        try:
            finished = hide_in_settings(state["finished"]) if state else {}
            self.finished: dict[str, StageRecord] = {
                name: StageRecord(**done) for name, done in finished.items()
            }
        except (KeyError, TypeError, AttributeError):
            raise DamagedError(f"{self.state_path}: is damaged. Restore it from a copy") from None

    def save(self) -> None:
        finished = {stage: asdict(record) for stage, record in self.finished.items()}
        inputs = {"inputs": self.inputs, "revisions": self.revisions, "sources": self.sources}
        stages = {"started": self.started, "finished": finished}
        origin = {"id": self.id, "first_release": self.first_release}
        write_json(self.state_path, origin | inputs | stages)
