"""MLflow. Only the driver writes to it, from a thread, so that an outage never stops a run."""

import logging
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import filelock

from swm_ray.buckets.path import AnyPath
from swm_ray.config.run import RunConfig
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.storage.downloads import on_disk
from swm_ray.storage.leftovers import scratch_folder
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.names import legal_key, legal_title, legal_value
from swm_ray.tracking.secrets import hide_secrets, without_secrets

DATABASE = "mlflow.db"
MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}

_TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}  # and not that of GenAI
_FLUSH_SECONDS = 5
_CLOSING_SECONDS = 90
_BATCH = 1000
_PARAMETER, _TAG = 6000, 8000  # the characters that MLflow keeps of a value
IDENTITY = "swm_ray.identity"


def tracking_uri(folder: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _database_uri(folder)


def _database_uri(folder: Path) -> str:
    # SQLAlchemy would read these characters of a path as the parts of a URL.
    path = str(folder / DATABASE).replace("%", "%25").replace("?", "%3F")
    return f"sqlite:///{path}"


def open_client(uri: str) -> Any:
    for name, value in MLFLOW_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("alembic").setLevel(logging.WARNING)
    # It logs a traceback with each error that it raises, which gets a warning of ours.
    logging.getLogger("mlflow.store").setLevel(logging.CRITICAL)
    for log in (*logging.getLogger("mlflow").handlers, logging.getLogger("urllib3.connectionpool")):
        log.addFilter(hide_secrets)
    return MlflowClient(uri)


def cause_of(error: Exception) -> str:
    return without_secrets(str(error).strip() or repr(error)).splitlines()[0][:200]


def _make_database(folder: Path) -> None:
    """Its tables take seconds, and MLflow can neither open nor finish a half-made database."""
    with scratch_folder(folder / DATABASE) as scratch:
        open_client(_database_uri(scratch))
        (scratch / DATABASE).rename(folder / DATABASE)


class TrackedRun(NamedTuple):
    """An MLflow run, which is found again by its identity."""

    identity: str
    name: str
    experiment: str
    parameters: Mapping[str, Any]
    tags: Mapping[str, str]


def run_entry(run: RunFolder, config: RunConfig) -> TrackedRun:
    """MLflow's parameters cannot change, so an extended run is a new one there."""
    may_change = (*config.incidental, "data.path", "init.run")  # when a run is resumed
    parameters, hashed = (
        {key: value for key, value in settings.items() if not key.startswith(may_change)}
        for settings in (config.flat(), config.hashed_settings())
    )
    tags = {"swm_ray.run_folder": str(run.path)}
    if start := config.flat().get("init.run"):
        tags["swm_ray.init"] = start
    return TrackedRun(
        digest(run.id, hashed), run.path.name, config.runtime.experiment, parameters, tags
    )


def ending_status(kind: type[BaseException] | None) -> str:
    return "FINISHED" if kind is None else "FAILED" if issubclass(kind, Exception) else "KILLED"


def patience(hurried: bool) -> float:
    """Seconds for which a command that is ending waits for MLflow."""
    return _FLUSH_SECONDS if hurried else _CLOSING_SECONDS


class Recorder(ABC):
    """Where a pipeline sends its numbers."""

    @abstractmethod
    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None: ...

    def log_files(self, files: Sequence[AnyPath]) -> None:  # noqa: B027
        """They stay in the run folder, whatever a recorder does with them."""

    def log_point(self, stage: str, step: int, point: Mapping[str, float]) -> None:
        self.log_curves({f"{stage}/{name}": [(step, value)] for name, value in point.items()})

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self.log_curves({name: [(step, value)] for name, value in metrics.items()})


class Tracker(Recorder):
    """Writes one MLflow run. Logging a point twice stores it once."""

    def __init__(self, entry: TrackedRun, folder: Path, parent: "Tracker | None" = None) -> None:
        self.entry, self.folder, self.uri = entry, folder, tracking_uri(folder)
        self._parent = parent
        self._pending: dict[tuple[str, int], float] = {}
        self._files: list[AnyPath] = []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._opening = threading.Lock()
        self._status = "RUNNING"
        self._parameters, self._tags = entry.parameters, dict(entry.tags)  # those not yet sent
        self._refused: set[str] = set()
        self._error: Exception | None = None
        self._client: Any = None
        self._run_id, self._moved = "", False
        self._logged: dict[str, set[int]] = {}
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close(ending_status(kind))
        self.wait(patience(hurried=kind is not None), warn=kind is None)

    def start(self) -> Self:
        self._thread.start()
        return self

    def close(self, status: str, tags: Mapping[str, str] | None = None) -> None:
        with self._lock:
            self._status, self._tags = status, {**self._tags, **(tags or {})}
        self._closing.set()

    def wait(self, seconds: float, warn: bool) -> bool:
        """After `close`: whether MLflow has all that was logged."""
        self._thread.join(seconds)
        complete = not (self._error or self._thread.is_alive())
        if warn and not complete:
            notice("warning: MLflow's record is incomplete. The same command again completes it")
        return complete

    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        with self._lock:
            for name, points in curves.items():
                self._pending.update({(name, step): value for step, value in points})

    def log_files(self, files: Sequence[AnyPath]) -> None:
        with self._lock:
            self._files += files

    def _serve(self) -> None:
        warned = False
        while True:
            last = self._closing.is_set()
            try:
                self._opened()
                try:
                    self._flush()
                finally:
                    if last:
                        self._client.set_terminated(self._run_id, self._status)
                self._error, warned = None, False
            except Exception as error:  # whatever a server, a proxy or a database raises
                # One failure may be Ray's, which deletes a job's folder as it unpacks it anew.
                if not (warned or self._parent) and (self._error or last):
                    warned = True
                    notice(
                        f"warning: MLflow cannot be written to. The run goes on. {cause_of(error)}"
                    )
                self._error = error
            if last:
                return
            self._closing.wait(_FLUSH_SECONDS)

    def _flush(self) -> None:
        from mlflow.entities import Metric, Param, RunTag

        with self._lock:
            points, files = list(self._pending.items()), list(self._files)
            tags = dict(self._tags)
        given = self._parameters.items()
        self._deliver("params", [Param(legal_key(k), legal_value(v, _PARAMETER)) for k, v in given])
        self._parameters = {}
        self._deliver("tags", [RunTag(key, legal_value(text, _TAG)) for key, text in tags.items()])
        with self._lock:
            self._tags = {key: text for key, text in self._tags.items() if key not in tags}
        now = int(time.time() * 1000)
        for first in range(0, len(points), _BATCH):
            batch = points[first : first + _BATCH]
            self._deliver("metrics", [Metric(legal_key(n), v, now, step) for (n, step), v in batch])
            with self._lock:
                for point, _ in batch:
                    del self._pending[point]
        for file in files:
            if not self._moved:
                with on_disk(file) as copy:
                    self._client.log_artifact(self._run_id, str(copy))
            with self._lock:
                self._files.remove(file)

    def _deliver(self, kind: str, items: list[Any], again: bool = True) -> None:
        """MLflow refuses a whole batch for one item, which is found by halving and left out."""
        try:
            self._send(kind, items)
        except Exception as error:
            self._client.update_run(self._run_id, "RUNNING")  # in an outage, this raises too
            if half := len(items) // 2:
                self._deliver(kind, items[:half])
                self._deliver(kind, items[half:])
            elif again:
                self._deliver(kind, items, again=False)
            elif (key := items[0].key) not in self._refused:
                self._refused.add(key)
                notice(f"warning: MLflow refused '{key}', and takes the rest. {cause_of(error)}")

    def _send(self, kind: str, items: list[Any]) -> None:
        if kind == "metrics":
            for name in {point.key for point in items} - self._logged.keys():
                history = self._client.get_metric_history(self._run_id, name)
                self._logged[name] = {point.step for point in history}
            items = [point for point in items if point.step not in self._logged[point.key]]
        if items:
            self._client.log_batch(self._run_id, **{kind: items})
        for point in items if kind == "metrics" else ():
            self._logged[point.key].add(point.step)

    def _opened(self) -> str:
        with self._opening:
            if not self._run_id:
                self._open()
        return self._run_id

    def _open(self) -> None:
        entry, parent = self.entry, self._parent
        name = legal_title(parent.entry.experiment if parent else entry.experiment)
        tags = {IDENTITY: entry.identity}
        tags |= {"mlflow.parentRunId": parent._opened()} if parent else {}
        own_database = not os.environ.get("MLFLOW_TRACKING_URI")
        # Runs that create the database or the experiment at the same moment would collide.
        with filelock.FileLock(self.folder / ".mlflow.lock"):
            if own_database and not (self.folder / DATABASE).exists():
                _make_database(self.folder)
            client = self._client = open_client(self.uri)
            local = own_database or self.uri.startswith("sqlite:")
            files = (self.folder / "mlflow_artifacts").as_uri() if local else None
            if found := client.get_experiment_by_name(name):
                experiment = found.experiment_id
                self._moved = own_database and found.artifact_location != files
            else:
                experiment = client.create_experiment(name, files, _TRAINING_VIEW)
        runs = client.search_runs([experiment], f"tags.`{IDENTITY}` = '{entry.identity}'")
        run = (
            runs[0] if runs else client.create_run(experiment, None, tags, legal_title(entry.name))
        )
        client.update_run(run.info.run_id, "RUNNING")
        self._run_id = run.info.run_id
        if self._moved and not parent:
            notice(
                f"warning: MLflow's experiment '{name}' keeps its files where {self.folder} used "
                "to be, so this run adds none. Another runtime.experiment would take them"
            )
