"""MLflow's record of runs and sweeps, made again from their folders."""

from pathlib import Path

from swm_ray.buckets.path import AnyPath
from swm_ray.compare.sources import folders_under
from swm_ray.engine.publishing import record_run
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.progress import Progress
from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import INDEX, SweepFolder, TrialRecord
from swm_ray.sweep.ledger import close_trial, sweep_entry
from swm_ray.tracking.tracker import TrackedRun, Tracker, patience, run_entry


def entry_of(path: AnyPath) -> TrackedRun | None:
    """Of a run's or a sweep's folder. A sweep that has not begun has none."""
    if (run := RunFolder(path)).state_path.is_file():
        return run_entry(run, run.config())
    if not (path / INDEX).is_file():
        return None
    sweep = SweepFolder.open(path)
    begun = (RunFolder(path / trial.name) for trial in sweep.trials if trial.nodes)
    return next((sweep_entry(sweep, run.config().runtime.experiment) for run in begun), None)


def log_again(top: AnyPath, tracking: Path) -> None:
    """All that lie under `top`. Points that MLflow has already are not added twice."""
    found = folders_under(top)
    with Progress("MLflow", len(found), "folders") as progress:
        for done, path in enumerate(found, 1):
            try:
                if (path / INDEX).is_file():
                    _log_sweep(SweepFolder.open(path), tracking)
                else:
                    _log_run(RunFolder(path), tracking)
            except InputError as error:
                notice(f"warning: {path} is left out. {error}")
            progress.update(done)


def _log_sweep(sweep: SweepFolder, tracking: Path) -> None:
    runs = [(RunFolder(sweep.path / trial.name), trial) for trial in sweep.trials if trial.nodes]
    if entry := entry_of(sweep.path):
        parent = Tracker(entry, tracking).start()
        try:
            parent.log_files([*sweep.path.glob("comparison/[!.]*")])
            for run, trial in runs:
                _log_run(run, tracking, parent, trial)
        finally:
            goes_on = any(trial.status == "pending" for trial in sweep.trials)
            parent.close("RUNNING" if goes_on else "FINISHED")
        parent.wait(patience(hurried=False), warn=True)


def _log_run(
    run: RunFolder, tracking: Path, parent: Tracker | None = None, trial: TrialRecord | None = None
) -> None:
    tracker = Tracker(run_entry(run, run.config()), tracking, parent)
    tracker.log_files([run.config_path])
    record_run(run, tracker)
    if trial and trial.status != "pending":
        close_trial(tracker, trial)
    else:
        tracker.close("FINISHED" if run.results_path.exists() else "RUNNING")
    tracker.start().wait(patience(hurried=False), warn=True)
