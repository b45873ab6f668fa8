"""A run takes no core from other work: idle threads sleep, and Ray keeps to the allowed CPUs."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from swm_ray.cluster.pool import ActorPool
from swm_ray.cluster.resources import WorkerSpec

POLICY = "OMP_WAIT_POLICY"


def test_torchs_threads_do_not_spin_in_the_processes_of_a_private_ray():
    program = "from swm_ray.cluster.local import *; prepare_environment(); import torch"
    env = {name: value for name, value in os.environ.items() if name != POLICY}
    env["OMP_DISPLAY_ENV"] = "verbose"
    said = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", said.stderr)) == {"0"}


def test_a_private_ray_has_only_the_cpus_that_its_driver_may_use():
    program = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from swm_ray.cluster.local import local_ray
with local_ray():
    import ray
    print(ray.cluster_resources()["CPU"])
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert said.stdout.split()[-1:] == ["1.0"], said.stderr


@pytest.mark.parametrize(("chosen", "wanted"), [(None, "PASSIVE"), ("ACTIVE", "ACTIVE")])
def test_a_worker_on_a_users_cluster_starts_with_the_policy(
    cluster, tmp_path, monkeypatch, chosen, wanted
):
    def note(item):
        (tmp_path / "policy").write_text(os.environ[POLICY])

    monkeypatch.setattr("swm_ray.cluster.resources.is_private", lambda: False)
    monkeypatch.delenv(POLICY)
    if chosen:
        monkeypatch.setenv(POLICY, chosen)
    pool, shape = ActorPool(0), WorkerSpec(1, 1, False)
    assert shape.runtime_env()["env_vars"][POLICY] == wanted
    try:
        list(pool.run(SimpleNamespace(prepare=lambda shape: note), [0], shape))
    finally:
        pool.release()
    assert (tmp_path / "policy").read_text() == wanted
