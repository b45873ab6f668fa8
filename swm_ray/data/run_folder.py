"""A run's folder: what is finished in it, and which commands may carry it on."""

import os
import secrets
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.added import ADDED
from swm_ray.config.analysis_keys import settings_of
from swm_ray.config.methods import METHODS, RunConfig
from swm_ray.config.resolve import config_text, read_config
from swm_ray.config.section import local_path
from swm_ray.config.stages import StageKeys, digest, own_settings, stages_of
from swm_ray.config.swm import SwmConfig
from swm_ray.config.variables import hide_in_settings
from swm_ray.data.analysis_record import FILE, analysis_metrics, read_analysis
from swm_ray.data.bundle import read_bundle, remove_bundle, usable
from swm_ray.data.files import DamagedError, read_json, temporary_name, write_bytes, write_json
from swm_ray.data.folders import check_empty, held
from swm_ray.data.leftovers import remove_leftovers
from swm_ray.data.splits import Split
from swm_ray.errors import InputError
from swm_ray.log import notice

_CURVES = {
    name: (stage.weights, stage.curves)
    for method in METHODS.values()
    for name, stage in method.stages.items()
    if stage.weights and stage.curves is not None
}
_FAULTS_SHOWN = 8
# `evaluate` writes its episodes without the folder's lock, and a cache has locks of its own.
_WRITTEN_UNDER_LOCK = ("", "weights", "held_out", "analyses", "earlier")


@dataclass
class StageRecord:
    """A finished stage."""

    key: str
    settings: dict[str, Any]
    seconds: float
    metrics: dict[str, float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class RunFolder:
    finished: dict[str, StageRecord]
    sources: dict[str, str] | None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path = path / "config.yaml"
        self.results_path = path / "results.json"
        self.report_path = path / "report.html"
        self.analysis_path = path / FILE
        self.analyses_path = path / "analyses"
        self.imagination_path = path / "imagination.png"
        self.excerpts_path = path / "held_out"
        self._state_path = path / "state.json"
        self._read_state()

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        run = cls(Path(local_path(os.fspath(path))).expanduser().absolute())
        if not run._state_path.exists():
            cause = "has no state.json" if run.path.is_dir() else "is no folder"
            raise InputError(f"{path}: {cause}, so it is not a run. Name the --out of a `train`")
        return run

    def config(self) -> RunConfig:
        return read_config(self.config_path)

    def weights(self, name: str) -> Path:
        return self.path / "weights" / name

    @property
    def has_backbone(self) -> bool:
        return "encode" in self.finished | self.started and self.weights("backbone").exists()

    def weights_digest(self, name: str) -> str:
        return digest(read_bundle(self.weights(name))["files"])

    def trained_digests(self, config: RunConfig) -> list[str]:
        """Of the weights of every stage."""
        names = (METHODS[config.method].stages[stage].weights for stage in stages_of(config))
        return [self.weights_digest(name) for name in names if name]

    def metrics(self, stages: Iterable[str] | None = None) -> dict[str, float]:
        records = map(self.finished.__getitem__, stages or self.finished)
        return {name: value for done in records for name, value in done.metrics.items()}

    def score(self, metric: str) -> float | None:
        """A metric of a stage or of an analysis."""
        return (self.metrics() | analysis_metrics(read_analysis(self.path))).get(metric)

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Those of the finished stages and of the image decoder, by metric name."""
        curves = {}
        for done in self.finished.values():
            curves.update(done.facts.get("curves", {}))
        trained = [_CURVES[stage] for stage in self.finished if stage in _CURVES]
        trained += [("decoder", "decoder/")] if usable(self.weights("decoder")) else []
        for bundle, prefix in trained:
            stored = read_bundle(self.weights(bundle))["curves"]
            curves.update({prefix + name: points for name, points in stored.items()})
        return curves

    def held_out(self, config: SwmConfig) -> NDArray[np.bool_]:
        """Whether each episode is kept from training."""
        split = Split(**self.finished["collect"].facts.get("split", {}))
        return split.held_out(config.data.episodes, config.data.holdout)

    def evaluation(self, key: str) -> Path:
        return self.path / "evaluations" / key

    def trained_config(self, evaluated: bool = False) -> RunConfig:
        config = self.config()
        if not self.finished.keys() >= {*stages_of(config)[: None if evaluated else -1]}:
            words = shlex.join(["--config", str(self.config_path), "--out", str(self.path)])
            raise InputError(
                f"{self.path}: has not finished training. Finish it with `swm-ray train {words}`"
            )
        return config

    def check_accepts(self, config: RunConfig) -> None:
        """Refuse a config that changes what was computed, other than by a larger budget."""
        if not self._state_path.exists():
            check_empty(self.path, "a run")
        method, faults = METHODS[config.method], {}
        if (self.finished.keys() | self.started.keys()) - method.stages.keys():
            faults["method"] = f"  method is not {config.method} there"
        for name, stage in method.stages.items():
            done, now = self.finished.get(name), own_settings(config, name)
            before = done.settings if done else self.started.get(name, now)
            for key in sorted(before.keys() | now.keys()):
                old, new = (one.get(key, ADDED[config.method].get(key)) for one in (before, now))
                extends = key == stage.budget and (not done or now[key] > before[key])
                if old != new and not extends:
                    faults[key] = f"  {key} is {old} there, and {new} here"
        if faults:
            lines = list(faults.values())
            with suppress(InputError):  # the stored config may be missing or damaged
                if (preset := self.config().preset) != config.preset:
                    lines.insert(0, f"  the preset is {preset} there, and {config.preset} here")
            if len(lines) > _FAULTS_SHOWN + 1:
                lines[_FAULTS_SHOWN:] = [f"  and {len(lines) - _FAULTS_SHOWN} more"]
            listed = "\n".join(lines)
            raise InputError(
                f"{self.path}: was computed with other settings:\n{listed}\nChoose another --out, "
                f"or resume it with --config {shlex.quote(str(self.config_path))}. "
                f"Only a larger {', '.join(method.budgets)} extends a run, and "
                "`swm-ray evaluate` measures it under other settings"
            )

    @contextmanager
    def claim(self, config: RunConfig, patience: float = 0) -> Iterator[None]:
        """Hold the folder for one command, and bring it in line with that command's config."""
        self.check_accepts(config)
        with held(self.path, patience):
            self._read_state()
            self.check_accepts(config)
            for name in _WRITTEN_UNDER_LOCK:
                remove_leftovers(self.path / name)
            self._reopen_extended(config)
            self._save()
            write_bytes(self.config_path, config_text(config).encode())
            yield

    def is_complete(self, config: RunConfig) -> bool:
        """Whether `train` with this config would have nothing left to compute or write."""
        done = {stage: record.settings for stage, record in self.finished.items()}
        wanted = {stage: own_settings(config, stage) for stage in stages_of(config)}
        return done == wanted and self.report_path.exists() and not self.analyses_due(config)

    def analyses_due(self, config: RunConfig) -> list[str]:
        """Those that `train` is to end with, and that the record lacks under these settings."""
        return [
            part
            for part in config.analysis.after_training
            if read_analysis(self.path)["made"].get(part, {}).get("settings")
            != settings_of(config, part)
        ]

    def start(self, stage: str, keys: StageKeys, sources: dict[str, str]) -> None:
        """`sources` are the hashes of the user's files from which the run's episodes come."""
        same = self.inputs.get(stage) == keys.inputs.get(stage)
        if self.sources is None or not (self.finished or same):
            self.sources = sources
        self.started[stage] = own_settings(keys.config, stage)
        self.inputs[stage], self.revisions[stage] = keys.inputs.get(stage), keys.revisions[stage]
        self._save()

    def abandon(self, stage: str) -> None:
        """Let the next command change a stage's settings, since these ones failed."""
        self.started.pop(stage, None)
        self._save()

    def finish(self, stage: str, record: StageRecord) -> None:
        self.finished[stage] = record
        self.abandon(stage)

    def _read_state(self) -> None:
        state = read_json(self._state_path) if self._state_path.is_file() else {}
        self.id: str = state.get("id") or secrets.token_hex(8)
        self.inputs: dict[str, str | None] = state.get("inputs", {})
        self.started: dict[str, dict[str, Any]] = hide_in_settings(state.get("started", {}))
        self.revisions: dict[str, int] = state.get("revisions", {})
        self.sources = state.get("sources")
        try:
            finished = hide_in_settings(state["finished"]) if state else {}
            self.finished = {name: StageRecord(**done) for name, done in finished.items()}
        except (KeyError, TypeError, AttributeError):
            raise DamagedError(f"{self._state_path}: is damaged. Restore it from a copy") from None

    def _save(self) -> None:
        finished = {stage: asdict(record) for stage, record in self.finished.items()}
        inputs = {"inputs": self.inputs, "revisions": self.revisions, "sources": self.sources}
        stages = {"started": self.started, "finished": finished}
        write_json(self._state_path, {"id": self.id, **inputs, **stages})

    def _reopen_extended(self, config: RunConfig) -> None:
        """Mark the first stage with a larger budget, and all after it, as not finished."""
        stages = [stage for stage in stages_of(config) if stage in self.finished]
        grown = [s for s in stages if self.finished[s].settings != own_settings(config, s)]
        if grown:
            self._archive()
            for stage in stages[stages.index(grown[0]) :]:
                self.started[stage] = self.finished.pop(stage).settings
            self._save()
        if stages_of(config)[-1] not in self.finished:
            for outdated in (self.results_path, self.analysis_path, self.report_path):
                outdated.unlink(missing_ok=True)
        for name, planned in METHODS[config.method].stages.items():
            # The backbone's source may be gone, and no budget changes it.
            kept = name in self.finished or (planned.weights == "backbone" and name in self.started)
            if planned.weights and not kept:
                remove_bundle(self.weights(planned.weights))

    def _archive(self) -> None:
        """Keep the run as it stands, as a run folder of its own."""
        number = 1
        while (target := self.path / "earlier" / str(number)).exists():
            number += 1
        partial = temporary_name(target)
        skipped = shutil.ignore_patterns("earlier", "resume", "swm_cache", "mlflow*", ".*")
        shutil.copytree(self.path, partial, ignore=skipped, copy_function=_link_or_copy)
        partial.rename(target)
        notice(f"Extending the run. Its state so far is kept in {target}")


def _link_or_copy(source: str, target: str) -> None:
    """A link is as good as a copy, because files are only ever replaced by renaming."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
