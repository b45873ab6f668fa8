"""No process of a private Ray can be reached from another machine."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import pytest
from commands import Command, descendants, living

from swm_ray.cluster.local import USER_HOME, private_home

TWO_CPUS = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2}'}
LISTEN = "0A"


@pytest.mark.parametrize("words", [["cluster"], ["train", "--env", "catch", "--preset", "smoke"]])
def test_a_folder_that_is_too_long_for_rays_sockets_is_named(tmp_path, words):
    (folder := tmp_path / ("long" * 10)).mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    command = [sys.executable, "-m", "swm_ray", *words]
    ending = subprocess.run(
        command, env=env | {"TMPDIR": str(folder)}, cwd=tmp_path, capture_output=True, text=True
    )
    assert ending.returncode == 2, ending.stderr
    assert f"{folder}: this path is" in ending.stderr
    assert "RAY_TMPDIR" in ending.stderr


def listeners(processes):
    """The name, address and port of each TCP socket on which one of the processes listens."""
    owners = {}
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.id}/fd").iterdir():
                with suppress(OSError):
                    owners[os.readlink(descriptor)] = process.name
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == LISTEN and (name := owners.get(f"socket:[{row[9]}]")):
                host, port = row[1].split(":")
                address = ip_address(
                    np.frombuffer(bytes.fromhex(host), ">u4").astype("=u4").tobytes()
                )
                yield name, getattr(address, "ipv4_mapped", None) or address, int(port, 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "worker"),
    [
        ("swm runtime.train_workers=2 --until sae", "ray::RayTrainW"),
        ("dreamer runtime.learners=2 runtime.env_runners=1 --until train", "ray::_WrappedE"),
    ],
    ids=["train_workers", "learners"],
)
def test_every_socket_of_a_run_with_a_process_group_is_on_loopback(tmp_path, words, worker):
    seen, options = set(), ("--preset", "smoke", "--out", tmp_path / "run")
    with Command("train", *words.split(), *options, env=TWO_CPUS) as command:
        while command.process.poll() is None:
            seen.update(listeners(command.family()))
            time.sleep(0.1)
        assert command.process.returncode == 0, command.log
    # Each worker's port for Ray and its port for Gloo, and the store at which they meet.
    assert len({port for name, _, port in seen if name.startswith(worker)}) >= 5, seen
    assert {one for one in seen if not one[1].is_loopback} == set()


@pytest.mark.slow
def test_a_process_whose_private_ray_has_ended_no_longer_counts_as_private():
    program = (
        "from swm_ray.cluster.local import is_private, local_ray\n"
        "with local_ray(): print(is_private())\n"
        "print(is_private())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split()[-2:] == ["True", "False"]


OWN_PROGRAM = """
import ray._private.ray_constants as constants
constants.ENABLE_RAY_CLUSTER = True  # as when Ray is imported before any of our settings
from swm_ray.rllib import DreamerATCConfig
from swm_ray.cluster.local import is_private
algorithm = DreamerATCConfig().environment("catch").training(preset="smoke").build_algo()
print("built", is_private(), algorithm.train()["train/agent_steps"], flush=True)
input()
"""


@pytest.mark.slow
def test_an_rllib_program_that_starts_no_ray_gets_a_private_one():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with private_home() as home:
        env = {name: value for name, value in os.environ.items() if name != USER_HOME}
        env |= {"HOME": str(home), "RAY_TMPDIR": str(home)}
        with subprocess.Popen([sys.executable, "-c", OWN_PROGRAM], env=env, **pipes) as program:
            assert "built True 50\n" in program.stdout
            seen = set(listeners(living([program.pid]) + descendants(program.pid)))
            program.communicate("\n")
    assert (program.returncode, "raylet" in {name for name, _, _ in seen}) == (0, True)
    assert {one for one in seen if not one[1].is_loopback} == set()
