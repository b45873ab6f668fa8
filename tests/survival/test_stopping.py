"""Ctrl-C and SIGTERM, and a second command in the same folder. Each command starts its own Ray."""

import os
import signal

import pytest
from commands import Command, completed, leftovers, newest_step
from toy_backbone import write_tiny_backbone
from toy_faults import troubled_settings
from toy_mlflow import tracked_runs

from swm_ray.tracking.tracker import tracking_uri

pytestmark = pytest.mark.slow

ALWAYS = "runtime.checkpoint_seconds=1e-6"


def stop(command, number):
    """A terminal sends Ctrl-C to the whole group, and a scheduler SIGTERM to the one process."""
    assert len(command.family()) > 1
    (os.killpg if number == signal.SIGINT else os.kill)(command.process.pid, number)
    # Ray's orphans would give up by themselves after a minute.
    assert command.end(grace=30) == 130, command.log
    assert command.log.endswith("The same command resumes from the last checkpoint\n"), command.log
    assert "Traceback" not in command.log
    assert "***" not in command.log  # which begins Ray's own dump of a stack


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_ray_starts(tmp_path, number):
    with Command("train", "dreamer", "--preset", "smoke", "--out", tmp_path / "run") as command:
        command.until(lambda: any(p.name == "raylet" for p in command.family()))
        assert "Ray: " not in command.log
        stop(command, number)


def test_ctrl_c_during_ray_train_and_a_second_command_in_the_folder(cli, tmp_path):
    settings = (*write_tiny_backbone(tmp_path / "tiny.safetensors"), ALWAYS, "sae.steps=1e6")
    words = ("train", "--preset", "smoke", "--out", tmp_path / "run", *settings)
    with Command(*words) as command:
        step = command.until(lambda: newest_step(tmp_path, "swm_cache/sae/*"))
        second = cli(*words)
        assert (second.status, "another command is working there" in second.err) == (2, True)
        command.until(lambda: newest_step(tmp_path, "swm_cache/sae/*") > step + 20)
        stop(command, signal.SIGINT)
    assert [run.info.status for run in tracked_runs(tracking_uri(tmp_path))] == ["KILLED"]


def test_ctrl_c_while_dreamers_environment_is_deadlocked(tmp_path):
    _, words = troubled_settings(tmp_path, "deadlock once", after=220)
    words += ("--preset", "smoke", "--out", tmp_path / "run", ALWAYS, "runtime.env_runners=1")
    with Command("train", "dreamer", *words) as command:
        command.until(lambda: not (tmp_path / "fault.flag").exists())
        stop(command, signal.SIGINT)
    assert (newest_step(tmp_path, "run/resume/*"), leftovers(tmp_path)) == (200, [])


def test_sigterm_during_a_sweep_and_a_second_command_in_the_folder(cli, tmp_path):
    (spec := tmp_path / "spec.yaml").write_text("method: dreamer")
    words = ("tune", spec, "--preset", "smoke", "--out", tmp_path / "sweep", ALWAYS)
    words += ("train.steps=1000", "train.ratio=4")
    with Command(*words) as command:
        command.until(lambda: newest_step(tmp_path, "sweep/*/resume/*") >= 300)
        second = cli(*words)
        assert (second.status, "another command is working there" in second.err) == (2, True)
        stop(command, signal.SIGTERM)
    assert [run.info.status for run in tracked_runs(tracking_uri(tmp_path))] == ["KILLED"] * 2
    completed(*words)
    assert "resuming from agent step" in next(tmp_path.glob("sweep/logs/*")).read_text()
    assert [run.info.status for run in tracked_runs(tracking_uri(tmp_path))] == ["FINISHED"] * 2
    assert not leftovers(tmp_path)
