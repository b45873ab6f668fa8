"""A sweep's record in MLflow: one parent run, and one child for each trial."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

from swm_ray.buckets.path import AnyPath
from swm_ray.engine.publishing import record_run
from swm_ray.hashing import digest
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord
from swm_ray.sweep.queue import Queue
from swm_ray.sweep.trials import Trial
from swm_ray.tracking.secrets import without_secrets
from swm_ray.tracking.tracker import TrackedRun, Tracker, ending_status, patience, run_entry

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "pending": "KILLED"}
_OPEN_AT_ONCE = 8


def sweep_entry(folder: SweepFolder, experiment: str) -> TrackedRun:
    """A spec may grow, and MLflow's parameters cannot change, so it goes into tags."""
    tags = {"swm_ray.sweep_folder": str(folder.path), "swm_ray.spec": json.dumps(folder.spec)}
    return TrackedRun(digest(folder.id), folder.name, experiment, {}, tags)


def close_trial(tracker: Tracker, record: TrialRecord) -> None:
    tags = {"swm_ray.trial_status": record.status, "swm_ray.error": record.error or ""}
    tracker.close(_STATUS[record.status], tags)


class Ledger:
    def __init__(self, queue: Queue, experiment: str, tracking: Path) -> None:
        self._queue, self._tracking, folder = queue, tracking, queue.folder
        self._parent = Tracker(sweep_entry(folder, experiment), tracking)
        # A password could be guessed from its hash, and a sweep's folder is shared.
        self._server = digest(without_secrets(self._parent.uri))
        self._children: dict[str, Tracker] = {}
        self._closed: list[tuple[TrialRecord, Tracker]] = []

    def __enter__(self) -> Self:
        """Completes the children whose record an outage or a killed driver left short."""
        self._parent.start()
        for trial in self._queue.trials.values():
            record = self._queue.record(trial.name)
            if record.status != "pending" and record.tracked != self._server:
                self.end(trial)
                if len(self._closed) >= _OPEN_AT_ONCE and not self._settle(hurried=False):
                    break
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        for name in list(self._children):
            self.end(self._queue.trials[name])
        failed = any(self._queue.record(name).status == "failed" for name in self._queue.trials)
        self._parent.close("FAILED" if failed and kind is None else ending_status(kind))
        complete = self._settle(hurried=kind is not None)
        self._parent.wait(patience(kind is not None or not complete), warn=kind is None)
        self._queue.folder.save()

    def child(self, trial: Trial) -> Tracker:
        if trial.name not in self._children:
            run = self._queue.run(trial.name)
            tracker = Tracker(run_entry(run, trial.config), self._tracking, self._parent)
            tracker.log_files([run.config_path])
            self._children[trial.name] = tracker.start()
        return self._children[trial.name]

    def end(self, trial: Trial) -> None:
        record, tracker = self._queue.record(trial.name), self.child(trial)
        del self._children[trial.name]
        if record.status == "finished":
            record_run(self._queue.run(trial.name), tracker)
        close_trial(tracker, record)
        self._closed.append((record, tracker))

    def conclude(self, files: Sequence[AnyPath]) -> None:
        """The counts stand at the number of attempts so far, which every command raises."""
        records = self._queue.folder.trials
        statuses = Counter(record.status for record in records)
        counts = {f"sweep/{name}": statuses[name] for name in _STATUS}  # type: ignore[index]
        self._parent.log_metrics(counts, step=sum(len(record.nodes) for record in records))
        self._parent.log_files(files)

    def _settle(self, hurried: bool) -> bool:
        """A server that hangs is waited for once, and not once for each trial."""
        complete, deadline = True, time.monotonic() + patience(hurried)
        while self._closed:
            record, tracker = self._closed.pop()
            if complete and not hurried:
                deadline = time.monotonic() + patience(hurried)
            if tracker.wait(max(0, deadline - time.monotonic()), warn=complete and not hurried):
                record.tracked = self._server
            else:
                complete = False
        return complete
