"""The product as users deploy it: from a wheel, and as a job on a cluster of two nodes."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from swm_ray.config.swm import BackboneConfig
from swm_ray.runtime.backbone_source import find_weights
from swm_ray.runtime.local import private_home

CHECKOUT = Path(__file__).parents[2]
RAY = Path(sys.executable).with_name("ray")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_a_wheel_runs_in_an_empty_folder_and_resumes_after_an_interrupt(smoke_run, tmp_path):
    build = run(sys.executable, "-m", "build", "--wheel", "-n", "-o", tmp_path, CHECKOUT)
    assert build.returncode == 0, build.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["swm_ray"]
    (empty := tmp_path / "empty").mkdir()
    place = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}}
    found = run(sys.executable, "-c", "import swm_ray; print(swm_ray.__file__)", **place)
    assert found.stdout.startswith(str(site))

    command = [sys.executable, "-m", "swm_ray.train", "--preset", "smoke", "--json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **place) as first:
        assert any(line.startswith("sae ") for line in first.stderr)
        first.send_signal(signal.SIGTERM)
        assert "The same command resumes" in first.stderr.read()
    assert first.returncode == 130
    second = run(*command, **place)
    assert second.returncode == 0, second.stderr
    assert "encode    already done" in second.stderr
    answer, unbroken = (
        json.loads(second.stdout),
        json.loads((smoke_run / "results.json").read_text()),
    )
    assert answer["out"] == str(empty / "runs/wall-smoke")
    name = "plan/final_distance"
    assert answer["metrics"][name] == pytest.approx(unbroken["metrics"][name])


TWO_NODES = """
import sys
from ray.cluster_utils import Cluster
head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": int(sys.argv[1])}
any_port = {"dashboard_agent_listen_port": 0}  # another Ray on this machine may hold the usual one
cluster = Cluster(initialize_head=True, head_node_args=head | any_port)
cluster.add_node(num_cpus=2, **any_port)
print("ready", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def submit():
    """`ray job submit` to a private head without CPUs, and a worker node with two."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    with private_home() as home:
        env = os.environ | {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_AUTH_TOKEN": "test"}
        env["PATH"] = f"{RAY.parent}{os.pathsep}{env['PATH']}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", TWO_NODES, port], env=env, **pipes) as nodes:
            assert "ready\n" in nodes.stdout
            address = f"--address=http://127.0.0.1:{port}"
            yield lambda *words: run(RAY, "job", "submit", address, *words, env=env, timeout=600)


def test_a_job_from_a_checkout_keeps_its_outputs_where_the_log_says(submit, tmp_path):
    for name in ("swm_ray", "envs"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    shutil.copy(CHECKOUT / ".gitignore", tmp_path)
    for heavy in (".venv", "runs"):  # either would be over Ray's limit for an upload
        (tmp_path / heavy).mkdir()
        with (tmp_path / heavy / "large").open("wb") as file:
            file.truncate(2**30)
    words = ["swm", "--preset", "smoke", "--until", "encode"]
    words.append(f"backbone.weights={find_weights(BackboneConfig())}")
    job = submit("--working-dir", tmp_path, "--", "python", "-m", "swm_ray.train", *words)
    assert job.returncode == 0, job.stdout + job.stderr
    assert "Ray: 2 nodes, 2 CPUs" in job.stdout
    folder = Path(re.search("Run folder: (.*)", job.stdout)[1])
    assert "working_dir_files" not in folder.parts
    assert list(json.loads((folder / "state.json").read_text())["finished"]) == [
        "collect",
        "encode",
    ]
