"""Jobs on hosts that share a bucket and no disk, while parts of the cluster fail."""

import json
import os
import re
import time

import pytest
from commands import completed
from hosts import network

from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import find_weights

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="making network namespaces needs root"),
]

OFTEN = "runtime.checkpoint_seconds=2"


@pytest.fixture
def hosts():
    with network() as made:
        made.start_ray()
        yield made


@pytest.fixture
def smoke():
    return "--preset", "smoke", f"backbone.weights={find_weights(BackboneConfig())}"


def untimed(metrics):
    return {name: value for name, value in metrics.items() if "seconds" not in name}


def numbers(hosts, run):
    return untimed(hosts.ask(f"json.loads((runs / '{run}/results.json').read_bytes())['metrics']"))


def local_numbers(out, *words):
    completed("train", *words, "--out", out)
    return untimed(json.loads((out / "results.json").read_text())["metrics"])


def newest(hosts, pattern):
    return hosts.ask(f"max([0, *(int(p.parent.name) for p in runs.glob('{pattern}'))])")


def through_three_faults(hosts, words, checkpoints, trainer):
    """Returns the last job's log, and the newest checkpoint when the head was killed."""

    def after_a_checkpoint():
        before = newest(hosts, checkpoints)
        job.until(lambda: newest(hosts, checkpoints) > before)

    job = hosts.submit(*words)
    after_a_checkpoint()
    hosts.stop_s3()
    time.sleep(60)
    hosts.start_s3()
    after_a_checkpoint()

    (busy,) = (host for host in hosts.workers if host.runs(trainer))
    hosts.cut_off(busy)
    job.until("resuming from")
    after_a_checkpoint()

    reached = newest(hosts, checkpoints)
    for host in (hosts.head, *hosts.workers):
        host.kill()
    hosts.start_ray()
    return hosts.submit(*words).end(), reached


def test_swm_ends_with_a_local_runs_numbers(hosts, smoke, tmp_path):
    words = *smoke, "dynamics.steps=6000", OFTEN
    job = "train", *words, "--out", "s3://runs/swm"
    checkpoints = "swm_cache/dynamics/*/checkpoints/*/manifest.json"
    log, reached = through_three_faults(hosts, job, checkpoints, "ray::RayTrainWorker")
    assert reached <= int(re.search(r"resuming from update (\d+)", log)[1]) < 6000
    assert numbers(hosts, "swm") == local_numbers(tmp_path / "run", *words)


def test_dreamer_loses_no_more_than_a_checkpoint_interval(hosts):
    job = "train", "dreamer", "--preset", "smoke", "train.steps=4000", OFTEN
    job += "--out", "s3://runs/dreamer"
    checkpoints = "dreamer/resume/*/checkpoints/*/progress.json"
    log, reached = through_three_faults(hosts, job, checkpoints, "ray::_Holder.call")
    assert reached <= int(re.search(r"resuming from agent step (\d+)", log)[1]) < 4000
    assert "eval/return_mean" in numbers(hosts, "dreamer")


def test_a_sweep_runs_on_both_workers_and_a_private_folder_is_refused(hosts, smoke, tmp_path):
    refused = hosts.submit("train", *smoke)
    assert refused.process.wait() != 0
    assert "is lost if that node or its cluster is deleted" in refused.log
    assert re.search(r"node host\d cannot see .*runs/wall-smoke", refused.log), refused.log

    (hosts.head.disk / "spec.yaml").write_text("grid: {planner.horizon: [1, 2]}")
    hosts.submit("tune", hosts.head.home / "spec.yaml", *smoke, "--out", "s3://runs/sweep").end()
    trials = hosts.ask("json.loads((runs / 'sweep/sweep.json').read_bytes())['trials']")
    assert len({node for trial in trials for node in trial["nodes"]}) == 2
    local = local_numbers(tmp_path / "run", *smoke, "planner.horizon=1")
    assert numbers(hosts, f"sweep/{trials[0]['name']}") == local


@pytest.mark.parametrize("verb", ["train", "tune"])
def test_an_autoscaler_is_asked_for_the_workers(smoke, verb):
    """Ray's fake provider starts its nodes on the head's own host."""
    with network() as hosts:
        hosts.start_autoscaler(most=2)
        (hosts.head.disk / "spec.yaml").write_text("grid: {planner.horizon: [1, 2]}")
        spec = [hosts.head.home / "spec.yaml"] * (verb == "tune")
        log = hosts.submit(
            verb, *spec, *smoke, "runtime.node_seconds=180", "--out", "s3://runs/out"
        ).end()
    assert "Ray: 1 node, 0 CPUs, 0 GPUs. Its autoscaler may add 2 nodes, 2 CPUs" in log
    assert "Waiting for the autoscaler to make room for 1 worker with 1 CPU" in log
    assert "s3://runs/out/" in re.search("Report .*", log)[0]
