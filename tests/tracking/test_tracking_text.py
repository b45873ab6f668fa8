"""Users' text costs a run nothing in MLflow, and the server's credentials show nowhere."""

import logging
import sqlite3
from contextlib import closing
from urllib.parse import unquote

import pytest
from clusters import free_port
from hypothesis import given
from hypothesis import strategies as st
from toy_mlflow import tracked_runs

from swm_ray.engine.resume import claim
from swm_ray.sweep.driver import open_queue
from swm_ray.sweep.ledger import Ledger
from swm_ray.sweep.specs import read_spec
from swm_ray.sweep.trials import Design
from swm_ray.tracking.names import legal_key
from swm_ray.tracking.pages import page_of
from swm_ray.tracking.tracker import TrackedRun, Tracker, open_client

ODD = ["bump (left)", "bump [left]", "bump _left_", "../up", "a//b", "a/", "", "x" * 300, "x" * 301]
ODD += ["hit@1", "line\n", "🙂", "\udce9", "Stoß"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A database takes seconds to make."""
    return tmp_path_factory.mktemp("tracked")


def record_of(tracker):
    return open_client(tracker.uri).get_run(tracker._run_id)


@given(st.text("./a (\n") | st.text(max_size=300))
def test_mlflow_takes_any_key_once_it_is_made_legal(key):
    from mlflow.utils.validation import _validate_metric

    _validate_metric(legal := legal_key(key), 1.0, 0, 0)
    assert legal_key(legal) == legal


@pytest.mark.parametrize("title", [" ", "y" * 600, "caf\udce9 'x'"], ids=["blank", "long", "bytes"])
def test_odd_names_and_values_all_arrive_once_and_stay_apart(folder, capsys, title):
    parameters = {f"env.kwargs.{name}": name * 40 for name in ODD}
    metrics = {f"data/{name}": float(number) for number, name in enumerate(ODD)}
    for _ in range(2):
        entry = TrackedRun("odd", title, title, parameters, {"swm_ray.spec": title * 9000})
        with Tracker(entry, folder) as tracker:
            tracker.log_metrics(metrics | {"plan/success_rate": 0.5})
    run = record_of(tracker)
    assert (run.info.status, capsys.readouterr().err) == ("FINISHED", "")
    assert sorted(run.data.metrics.values()) == sorted([*metrics.values(), 0.5])
    assert run.data.metrics.keys() >= {"plan/success_rate", "data/Stoß", "data/bump _left_"}
    assert len(run.data.params) == len(ODD)
    history = open_client(tracker.uri).get_metric_history
    assert {len(history(run.info.run_id, key)) for key in run.data.metrics} == {1}


def test_what_a_database_refuses_costs_nothing_else(folder, capsys):
    with Tracker(TrackedRun("refused", "run", "swm_ray", {"changes": 1}, {}), folder):
        pass
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.execute(
            "CREATE TRIGGER picky BEFORE INSERT ON metrics WHEN new.key = 'loss' AND new.step = 7 "
            "BEGIN SELECT RAISE(ABORT, 'not this one'); END"
        )
    with Tracker(
        TrackedRun("refused", "run", "swm_ray", {"changes": 2, "new": 3}, {}), folder
    ) as one:
        one.log_curves({"loss": [(step, 1.0) for step in range(10)], "score": [(0, 2.0)]})
        one.log_files([folder / "missing.html"])
    run, said = record_of(one), capsys.readouterr().err
    assert (run.info.status, run.data.metrics["score"]) == ("FINISHED", 2.0)
    assert run.data.params == {"changes": "1", "new": "3"}
    steps = [p.step for p in open_client(one.uri).get_metric_history(run.info.run_id, "loss")]
    assert sorted(steps) == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert (said.count("refused 'loss'"), said.count("refused 'changes'")) == (1, 1)
    assert "record is incomplete" in said


@pytest.mark.parametrize(
    "address",
    [
        "http://ann:hunter2@127.0.0.1:{port}",
        "http://hunter2@127.0.0.1:{port}",
        "http://ann:hunter2%2Fswordfish@127.0.0.1:{port}",
        "http://ann:swordfish@hunter2@127.0.0.1:{port}",
        "http://127.0.0.1:hunter2/swordfish@127.0.0.1:{port}",
        "http://127.0.0.1:{port}/?token=hunter2&key=é swordfish",
        "postgres://ann:hunter2@127.0.0.1:{port}/mlflow",
    ],
)
def test_no_warning_or_log_holds_the_servers_password(
    tmp_path, monkeypatch, capsys, caplog, address
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.format(port=free_port()))
    with Tracker(TrackedRun("one", "run", "swm_ray", {}, {}), tmp_path) as tracker:
        pass
    logging.getLogger("mlflow.utils").warning("cannot reach %s", tracker.uri)
    said = capsys.readouterr().err + caplog.text
    assert "MLflow cannot be written to" in said
    assert "cannot reach" in said
    assert ("hunter2" in said, "swordfish" in said) == (False, False), said


def test_the_dashboard_hides_what_the_server_quotes_of_its_databases_address(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/own.db?timeout=hunter2")
    ending = cli("ui", tmp_path, "--port", free_port())
    assert (ending.status, "'***'" in ending.err) == (1, True), ending.err
    assert "hunter2" not in ending.err


def test_a_sweeps_folder_holds_nothing_that_depends_on_the_password(folder, tmp_path, monkeypatch):
    with Tracker(TrackedRun("first", "run", "swm_ray", {}, {}), folder) as first:
        pass
    (path := tmp_path / "spec.yaml").write_text("method: dreamer")
    design, marks = Design(path, read_spec(path, {}), None, []), []
    for secret in ("31", "47"):  # SQLite takes no password, and any part of a query may be one
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{first.uri}?timeout={secret}.25")
        queue = open_queue(design, design.trials(), ("eval/return_mean", "max"), tmp_path / "sweep")
        (trial,) = queue.trials.values()
        with claim(queue.run(trial.name), trial.config), Ledger(queue, "swm_ray", folder) as ledger:
            ledger.child(trial)
        marks.append(queue.folder.trials[0].tracked)
    assert marks[0]
    assert marks[0] == marks[1]
    assert "RUNNING" not in {run.info.status for run in tracked_runs(first.uri)}


def test_a_run_opens_at_its_own_page_and_a_sweep_at_its_trials_side_by_side(folder):
    def entry(name):
        return TrackedRun(f"page {name}", name, "pages", {}, {})

    with Tracker(entry("sweep"), folder) as sweep:
        for name in "ba":
            with Tracker(entry(name), folder, sweep):
                pass
    client = open_client(sweep.uri)
    number = client.get_experiment_by_name("pages").experiment_id
    ids = {run.info.run_name: run.info.run_id for run in client.search_runs([number])}
    view = "workflowType=machine_learning"
    assert page_of(client, entry("a")) == f"/#/experiments/{number}/runs/{ids['a']}?{view}"
    compared = f'/#/compare-runs?runs=["{ids["a"]}", "{ids["b"]}"]&experiments=["{number}"]&{view}'
    assert unquote(page_of(client, entry("sweep"))) == compared
    assert page_of(client, entry("never logged")) == f"/#/experiments/{number}/runs?{view}"
