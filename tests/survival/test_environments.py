"""Environments that hang, raise or crash."""

import json
import signal

import pytest
from toy_faults import troubled_settings

from swm_ray.storage.run_folder import RunFolder

HUNG = "the environment gave no answer within runtime.env_seconds (3), at "
DREAMER = ("train", "dreamer", "--preset", "smoke", "runtime.checkpoint_seconds=1e-6", "--json")


@pytest.fixture(autouse=True)
def _untracked(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")


def last_line(ending):
    return ending.err.splitlines()[-1]


@pytest.mark.parametrize("method", ["swm", "dreamer"])
def test_a_hang_in_the_first_check_is_refused_with_its_place(cli, tmp_path, method):
    _, words = troubled_settings(tmp_path, "sleep", after=-1)
    handler = signal.getsignal(signal.SIGALRM)
    ending = cli("train", method, *words, "runtime.env_seconds=0.5", "--dry-run")
    assert ending.status == 2
    assert "no answer within runtime.env_seconds (0.5)" in ending.err
    assert (signal.getsignal(signal.SIGALRM), signal.alarm(0)) == (handler, 0)


@pytest.mark.slow
def test_collecting_outlasts_one_deadlock_and_names_a_lasting_one(cli, cluster, tmp_path):
    flag, words = troubled_settings(tmp_path, "deadlock", after=150)
    words += ("--preset", "smoke", "--out", tmp_path / "run", "--until", "collect")
    words += ("runtime.env_seconds=3", "runtime.workers=1", "data.collector=uniform")
    failed = cli("train", "swm", *words, "runtime.retries=0")
    assert failed.status == 1
    assert HUNG in last_line(failed)
    assert "toy_faults.py, line" in last_line(failed)

    flag.write_text("deadlock once")
    recovered = cli("train", "swm", *words, "runtime.retries=1")
    assert (recovered.status, flag.exists()) == (0, False), recovered.err
    assert "collect   1/3 shards" in recovered.err
    assert f"warning: {HUNG}" in recovered.err


@pytest.mark.slow
@pytest.mark.parametrize("runners", [0, 1])
def test_dreamer_outlasts_one_hang(cli, cluster, tmp_path, runners):
    _, words = troubled_settings(tmp_path, "sleep once", after=220)
    words += ("runtime.env_seconds=3", f"runtime.env_runners={runners}", "--until", "train")
    ending = cli(*DREAMER, *words, "--out", tmp_path / "run")
    assert (ending.status, f"warning: {HUNG}" in ending.err) == (0, True), ending.err
    assert ("resuming from agent step 200" in ending.err) == (not runners)
    assert json.loads(ending.out)["metrics"]["train/agent_steps"] == 300


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "runners", "cause"),
    [
        ("raise", 0, "ZeroDivisionError: the simulator broke"),
        ("raise", 1, "ZeroDivisionError: the simulator broke"),
        ("nan", 1, "error: the environment gave a reward of nan"),
        ("deadlock", 0, HUNG),
        ("crash", 1, "error: every env runner was lost"),
    ],
)
def test_a_lasting_fault_stops_dreamer_with_its_cause(
    cli, cluster, tmp_path, fault, runners, cause
):
    flag, words = troubled_settings(tmp_path, fault, after=220)
    words += ("runtime.env_seconds=3", "runtime.retries=0", "--out", tmp_path / "run")
    ending = cli(*DREAMER, *words, f"runtime.env_runners={runners}")
    assert (ending.status, cause in last_line(ending)) == (1, True), ending.err
    assert max(tmp_path.glob("run/resume/*/checkpoints/*")).name.endswith("200")
    if (fault, runners) == ("raise", 0):
        flag.unlink()
        assert "resuming from agent step 200" in cli(*DREAMER, *words).err
        assert RunFolder(tmp_path / "run").results_path.exists()
