"""SIGKILL at seeded moments. Each run is killed several times on its way to its end."""

import json
import os
import random
import re
import signal
import time
from contextlib import ExitStack

import pytest
import ray
from commands import Command, completed, descendants, leftovers, newest_step
from toy_backbone import write_tiny_backbone
from toy_mlflow import tracked_runs

from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import SweepFolder
from swm_ray.tracking.tracker import tracking_uri

pytestmark = pytest.mark.slow

ALWAYS = "runtime.checkpoint_seconds=1e-6"  # at every update of SWM, and every point of Dreamer
INTERVAL = 50  # agent steps between the smoke preset's points


@pytest.fixture
def start():
    """The next command meets whatever the last left running. In the end, nothing may be left."""
    with ExitStack() as stack:
        commands = []

        def start(*words, **options):
            commands.append(stack.enter_context(Command(*words, **options)))
            return commands[-1]

        yield start
        for command in commands:
            command.end()


@pytest.fixture
def joined(cluster):
    """The variables of a job on the tests' cluster. Its workers outlive their driver a little."""
    return {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}


def kill(command):
    command.family()
    command.process.kill()
    assert command.process.wait() == -signal.SIGKILL, command.log


def kill_in_a_write(command, folder, pattern):
    """Ends the driver and the writer together, as a lost machine does, at a half-made checkpoint.

    The writer is stopped first, so that the checkpoint is known to be unfinished at its death.
    """

    def unfinished():
        found = folder.glob(f"{pattern}/checkpoints/.partial-*")
        return [path for path in found if int(path.name[-12:]) > newest_step(folder, pattern)]

    workers = [p for p in descendants(os.getpid()) if p.name.startswith(("ray::RayT", "ray::_H"))]
    assert workers

    def caught():
        if not unfinished():
            return False
        for worker in workers:
            worker.send(signal.SIGSTOP)
        time.sleep(0.2)
        if not (found := unfinished()):
            for worker in workers:
                worker.send(signal.SIGCONT)
        return found

    (partial,) = command.until(caught)
    command.family()
    command.process.kill()
    for worker in workers:
        worker.send(signal.SIGKILL)
    assert command.process.wait() == -signal.SIGKILL
    assert partial.exists()


def at_once(text, rng):
    """Some time after a line of the log."""

    def moment(command):
        command.until(text)
        time.sleep(rng.uniform(0, 1))
        kill(command)

    return moment


def at_count(folder, pattern, count):
    def moment(command):
        command.until(lambda: len(list(folder.glob(pattern))) >= count)
        kill(command)

    return moment


def at_step(folder, pattern, step, in_a_write=False):
    def moment(command):
        wanted = max(step, newest_step(folder, pattern) + 1)
        command.until(lambda: newest_step(folder, pattern) >= wanted)
        kill_in_a_write(command, folder, pattern) if in_a_write else kill(command)

    return moment


def test_swm_ends_as_the_unbroken_run_does_after_eight_kills(start, tmp_path):
    """Each command starts its own Ray."""
    settings = [*write_tiny_backbone(tmp_path / "tiny.safetensors"), ALWAYS, "data.episodes=48"]
    settings += ["sae.steps=150", "dynamics.steps=150", "eval.episodes=8", "eval.animations=0"]
    unbroken, broken = tmp_path / "unbroken/run", tmp_path / "broken/run"
    words = ("train", "swm", "--preset", "smoke", *settings, "--out")
    rng, cache = random.Random(0), broken.parent / "swm_cache"
    for moment in (
        at_once("Cache: ", rng),
        at_count(cache, "episodes/*/[0-9]*", rng.randint(1, 8)),
        at_count(cache, "features/*/[0-9]*", rng.randint(1, 8)),
        at_step(cache, "sae/*", rng.randint(2, 80), in_a_write=True),
        at_count(cache, "codes/*/[0-9]*", rng.randint(1, 8)),
        at_step(cache, "dynamics/*", rng.randint(2, 30)),
        at_step(cache, "dynamics/*", rng.randint(60, 100), in_a_write=True),
        at_count(broken, "evaluations/*/[0-9]*", rng.randint(1, 4)),
    ):
        moment(start(*words, broken))
    assert "episodes and their timings are taken from" in completed(*words, broken)
    completed(*words, unbroken)

    ours, theirs = RunFolder(broken), RunFolder(unbroken)
    untimed = {"plan/seconds_per_plan": 0}
    assert ours.metrics() | untimed == theirs.metrics() | untimed
    for name in ("sae", "route", "dynamics"):
        assert ours.weights_digest(name) == theirs.weights_digest(name)
    assert ours.curves()["dynamics/train_loss"] == theirs.curves()["dynamics/train_loss"]
    assert not leftovers(broken.parent)
    (tracked,) = tracked_runs(tracking_uri(broken.parent))
    assert tracked.info.status == "FINISHED"
    assert tracked.data.metrics.items() >= ours.metrics().items()


def test_dreamer_loses_at_most_one_interval_at_each_of_seven_kills(joined, start, tmp_path):
    run, rng, counter = tmp_path / "run", random.Random(1), tmp_path / "steps"
    (card := tmp_path / "tally.yaml").write_text(
        f"env: {{entry_point: 'toy_faults:Tallied', kwargs: {{folder: '{counter}'}}}}"
    )
    words = ("train", "dreamer", "--env", card, "--preset", "smoke", "--out", run, ALWAYS)
    words += ("train.steps=2000", "eval.episodes=40", "train.ratio=4")
    moments = [at_once("Ray: ", rng)]
    moments += [
        at_step(run, "resume/*", first + rng.randint(0, 200), in_a_write=number % 2 == 0)
        for number, first in enumerate(range(100, 1500, 300))
    ]
    for moment in (*moments, at_count(run, "evaluations/*/[0-9]*", rng.randint(1, 10))):
        moment(start(*words, env=joined))
    completed(*words, env=joined)

    # Each environment has counted its own steps, whatever the checkpoints say.
    attempts = [file.stat().st_size for file in sorted(counter.iterdir())]
    assert len(attempts) == 6
    assert 2000 <= sum(attempts) <= 2000 + 5 * INTERVAL
    done = RunFolder(run)
    assert done.curves()["train/agent_steps"] == [[n, n] for n in range(50, 2001, INTERVAL)]
    assert done.metrics()["train/updates"] == (2000 - 128) * 4 // 64
    assert done.metrics()["eval/episodes"] == 40
    assert not leftovers(tmp_path)
    assert [one.info.status for one in tracked_runs(tracking_uri(tmp_path))] == ["FINISHED"]


def test_a_sweep_ends_with_each_trial_once_after_five_kills(joined, start, tmp_path):
    sweep, rng = tmp_path / "sweep", random.Random(2)
    spec = {"method": "dreamer", "grid": {"atc.offset": [2, 3]}, "concurrency": 1}
    (path := tmp_path / "spec.yaml").write_text(json.dumps(spec))
    words = ("tune", path, "--preset", "smoke", "--out", sweep, ALWAYS)
    words += ("train.steps=1000", "train.ratio=4")

    def after_the_first_trial(command):
        command.until("] finished")
        kill(command)

    for moment in (
        at_once(" to run, ", rng),
        at_step(sweep, "*offset=2*/resume/*", rng.randint(50, 300)),
        at_step(sweep, "*offset=2*/resume/*", rng.randint(400, 600), in_a_write=True),
        after_the_first_trial,
        at_step(sweep, "*offset=3*/resume/*", rng.randint(50, 600), in_a_write=True),
    ):
        moment(start(*words, env=joined))
    assert "1 of 2 trials are done already" in completed(*words, env=joined)

    trials = SweepFolder.open(sweep).trials
    assert [trial.status for trial in trials] == ["finished"] * 2
    logs = [(sweep / f"logs/{trial.name}.txt").read_text() for trial in trials]
    assert [len(re.findall("resuming from agent step", log)) for log in logs] == [2, 1]
    tracked = tracked_runs(tracking_uri(tmp_path))
    assert [one.info.status for one in tracked] == ["FINISHED"] * 3
    assert sorted(one.data.metrics.get("train/agent_steps", 0) for one in tracked) == [
        0,
        1000,
        1000,
    ]
    assert (sweep / "comparison/comparison.html").exists()
    assert not leftovers(tmp_path)


def test_trials_that_share_a_cache_train_one_model_across_two_kills(joined, start, tmp_path):
    sweep, rng = tmp_path / "sweep", random.Random(3)
    (path := tmp_path / "spec.yaml").write_text(json.dumps({"grid": {"eval.episodes": [1, 2]}}))
    words = ("tune", path, "--preset", "smoke", "--out", sweep, ALWAYS, "dynamics.steps=150")
    words += (*write_tiny_backbone(tmp_path / "tiny.safetensors"), "eval.animations=0")
    for moment in (
        at_count(tmp_path, "**/swm_cache/features/*/[0-9]*", 1),
        at_step(tmp_path, "**/swm_cache/dynamics/*", rng.randint(2, 60)),
    ):
        moment(start(*words, env=joined))
    completed(*words, env=joined)

    runs = [RunFolder(sweep / trial.name) for trial in SweepFolder.open(sweep).trials]
    assert [run.metrics()["plan/episodes"] for run in runs] == [1, 2]
    assert len({run.weights_digest("dynamics") for run in runs}) == 1
    assert len(list(tmp_path.glob("**/swm_cache/dynamics/*/checkpoints"))) == 1
    assert not leftovers(tmp_path)
