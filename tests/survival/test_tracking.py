"""A tracking server that hangs, or goes away, in the middle of a run."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from commands import leftovers, wait_for
from toy_mlflow import mlflow_server, tracked_runs

from swm_ray.storage.run_folder import RunFolder
from swm_ray.sweep.driver import open_queue
from swm_ray.sweep.ledger import Ledger
from swm_ray.sweep.specs import read_spec
from swm_ray.sweep.trials import Design
from swm_ray.tracking import tracker as tracking
from swm_ray.tracking.tracker import TrackedRun, Tracker, open_client


@contextmanager
def at_the_first_point(monkeypatch, act):
    """Acts once MLflow has the run, and while training still has points to give."""
    log_curves, acted = Tracker.log_curves, []

    def logging(tracker, curves):
        if not acted:
            wait_for(lambda: tracker._run_id)
            acted.append(act())
        log_curves(tracker, curves)

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "log_curves", logging)
        yield patch
    assert acted


@pytest.mark.slow
def test_training_outlasts_the_server_and_the_same_command_completes_the_record(
    cli, cluster, tmp_path, monkeypatch
):
    words = ("train", "dreamer", "--preset", "smoke", "--out", tmp_path / "run")
    with mlflow_server(tmp_path) as (address, group):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        with at_the_first_point(monkeypatch, lambda: os.killpg(group, signal.SIGSTOP)) as patch:
            patch.setattr(tracking, "_CLOSING_SECONDS", 1)
            threads, hung = set(threading.enumerate()), cli(*words)
        assert (hung.status, "MLflow's record is incomplete" in hung.err) == (0, True), hung.err
        assert (tmp_path / "run/results.json").exists()

        os.killpg(group, signal.SIGCONT)
        wait_for(lambda: all("_serve" not in t.name for t in set(threading.enumerate()) - threads))
        assert "warning" not in cli(*words).err
        (run,) = tracked_runs(address)
        assert run.info.status == "FINISHED"
        assert run.data.metrics.items() >= RunFolder(tmp_path / "run").metrics().items()
        curve = open_client(address).get_metric_history(run.info.run_id, "train/agent_steps")
        assert sorted(point.step for point in curve) == list(range(50, 301, 50))

        with at_the_first_point(monkeypatch, lambda: os.killpg(group, signal.SIGKILL)):
            gone = cli(*words, "train.steps=350", "--until", "train")
    assert gone.status == 0, gone.err
    assert gone.err.count("warning: MLflow cannot be written to. The run goes on") == 1
    assert RunFolder(tmp_path / "run").metrics()["train/agent_steps"] == 350


KILLED_AMONG_THE_TABLES = """
import os, pathlib, signal, sys
from sqlalchemy import Engine, event
from swm_ray.tracking.tracker import TrackedRun, Tracker
@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *more):
    if "CREATE TABLE _alembic_tmp" in statement:
        os.kill(os.getpid(), signal.SIGKILL)
with Tracker(TrackedRun("one", "run", "swm_ray", {}, {}), pathlib.Path(sys.argv[1])):
    pass
"""


@pytest.mark.slow
def test_a_kill_while_the_database_is_made_does_not_spoil_it(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_AMONG_THE_TABLES, tmp_path])
    assert killed.returncode == -signal.SIGKILL
    with Tracker(TrackedRun("one", "run", "swm_ray", {}, {}), tmp_path) as tracker:
        tracker.log_metrics({"score": 1.0})
    assert [run.data.metrics for run in tracked_runs(tracker.uri)] == [{"score": 1.0}]
    assert not leftovers(tmp_path)


def test_a_sweep_waits_for_a_silent_server_once_and_not_once_a_trial(tmp_path, monkeypatch):
    (path := tmp_path / "spec.yaml").write_text(f"method: dreamer\nseeds: {list(range(12))}")
    design = Design(path, read_spec(path, {}), None, [])
    queue = open_queue(design, design.trials(), ("eval/return_mean", "max"), tmp_path / "sweep")
    waits, wait = [], Tracker.wait
    monkeypatch.setattr(tracking, "_FLUSH_SECONDS", 0.2)
    monkeypatch.setattr(
        Tracker,
        "wait",
        lambda one, seconds, warn: waits.append(seconds) or wait(one, seconds, warn),
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        ledger = Ledger(queue, "swm_ray", tmp_path).__enter__()
        trackers = [ledger.child(trial) for trial in queue.trials.values()]
        ledger.__exit__(KeyboardInterrupt, None, None)
    assert (len(waits), sum(waits) <= 0.4) == (13, True)
    assert not any(record.tracked for record in queue.folder.trials)
    for tracker in trackers:
        wait(tracker, 60, warn=False)
