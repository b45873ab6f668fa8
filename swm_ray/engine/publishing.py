"""A run's results, its report and its record in MLflow."""

from collections.abc import Sequence

from numpy.typing import NDArray

from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.engine.keys import stages_of
from swm_ray.report.frames import strip
from swm_ray.report.page import FIRST_FRAMES, write_report
from swm_ray.report.results import write_results
from swm_ray.storage.analysis_record import analysis_metrics, read_analysis
from swm_ray.storage.files import write_bytes
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import Recorder


def write_pages(run: RunFolder, config: RunConfig, again: bool = False) -> None:
    """A page without results beside it is that of a run in progress."""
    if not run.results_path.exists():
        run.report_path.unlink(missing_ok=True)
    results = write_results(run, config)
    if again or not run.report_path.exists():
        write_report(run, config, find_method(config.method), stages_of(config), results)


def show_progress(run: RunFolder, config: RunConfig, frames: Sequence[NDArray] = ()) -> None:
    if stages_of(config)[-1] not in run.finished:
        if len(frames):
            write_bytes(run.path / FIRST_FRAMES, strip(frames))
        write_report(run, config, find_method(config.method), stages_of(config), {})


def record_run(run: RunFolder, tracker: Recorder) -> None:
    tracker.log_curves(curves := run.curves())
    tracker.log_metrics({name: v for name, v in run.metrics().items() if name not in curves})
    analysis = read_analysis(run.path)
    # A point is stored once, so numbers that a later analysis changes need a later step.
    tracker.log_metrics(analysis_metrics(analysis), step=analysis["revision"])
    files = run.results_path, run.analysis_path, run.report_path
    tracker.log_files([path for path in files if path.exists()])
