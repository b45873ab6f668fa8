"""The product as users deploy it: from a wheel, and as a job on a cluster of two nodes."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from clusters import nodes
from commands import heed_ctrl_c
from manual import blocks, write_files

from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import find_weights

CHECKOUT = Path(__file__).parents[2]
TRAIN = ("--", "python", "-m", "swm_ray.train")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


@pytest.fixture
def site(tmp_path):
    build = run(sys.executable, "-m", "build", "--wheel", "-n", "-o", tmp_path, CHECKOUT)
    assert build.returncode == 0, build.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    return site


@pytest.fixture
def place(site, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    return {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(site)}}


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in found}


def test_a_wheel_is_one_package_with_its_pages_cards_and_specs(site, place):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["swm_ray"]
    assert files(site / "swm_ray") >= files(CHECKOUT / "swm_ray")
    found = run(sys.executable, "-c", "import swm_ray; print(swm_ray.__file__)", **place)
    assert found.stdout.startswith(str(site))
    listed = run(sys.executable, "-m", "swm_ray", "tune", "planners", "--dry-run", **place)
    assert listed.stdout.startswith("9 trials"), listed.stderr


@pytest.mark.slow
def test_a_wheel_runs_in_an_empty_folder_and_resumes_after_an_interrupt(smoke_run, place):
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
    assert answer["out"] == str(place["cwd"] / "runs/wall-smoke")
    name = "plan/final_distance"
    assert answer["metrics"][name] == pytest.approx(unbroken["metrics"][name])


@pytest.mark.slow
def test_a_job_from_a_checkout_keeps_its_outputs_where_the_log_says(tmp_path):
    for name in ("swm_ray", "envs"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    shutil.copy(CHECKOUT / ".gitignore", tmp_path)
    for heavy in (".venv", "runs"):  # either would be over Ray's limit for an upload
        (tmp_path / heavy).mkdir()
        with (tmp_path / heavy / "large").open("wb") as file:
            file.truncate(2**30)
    words = ["swm", "--preset", "smoke", "--until", "encode"]
    words.append(f"backbone.weights={find_weights(BackboneConfig())}")
    with nodes({"num_cpus": 2}) as cluster:
        status, log = cluster.submit("--working-dir", tmp_path, *TRAIN, *words)
        assert status == 0, log
        assert "Ray: 2 nodes, 2 CPUs" in log
        folder = Path(re.search("Run folder: (.*)", log)[1])
        assert "working_dir_files" not in folder.parts
        assert list(json.loads((folder / "state.json").read_text())["finished"]) == [
            "collect",
            "encode",
        ]


@pytest.mark.slow
def test_a_practice_cluster_takes_a_job_that_has_the_users_home(tmp_path):
    (project := tmp_path / "project").mkdir()
    write_files("tutorial/environment.md", project)
    tools = Path(sys.executable).parent
    env = os.environ | {"HOME": str(tmp_path), "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    job = "ray job submit --working-dir . -- python -m swm_ray.train dreamer --env lamp_room.yaml"
    job += " --preset smoke --until train --out lamp"
    with subprocess.Popen(
        ["swm-ray", "cluster"], env=env, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as cluster:
        try:
            export = next(line for line in cluster.stderr if line.startswith(b"export")).decode()
            subprocess.run(export + job, shell=True, env=env, cwd=project, check=True, timeout=600)
        finally:
            cluster.send_signal(signal.SIGINT)
    assert cluster.returncode == 0
    assert "RAY_ADDRESS=http://127.0.0.1:" in export
    assert (tmp_path / "swm_ray/lamp/weights").is_dir()


@pytest.mark.slow
def test_the_manuals_environment_trains_under_both_methods_as_a_job(tmp_path):
    (project := tmp_path / "project").mkdir()
    write_files("tutorial/environment.md", project)
    (line,) = blocks("tutorial/cluster.md", "sh")
    shown = shlex.split(line)
    assert shown[:10] == ["ray", "job", "submit", "--working-dir", ".", *TRAIN, "swm"]
    settings = {
        "swm": f"backbone.weights={find_weights(BackboneConfig())}",
        "dreamer": "atc.shift=1",
    }
    with nodes({"num_cpus": 2}) as cluster:
        for method, setting in settings.items():
            words = [method, *shown[10:-2], "--preset", "smoke", setting]
            words += ["--out", tmp_path / method]
            status, log = cluster.submit("--working-dir", project, *TRAIN, *words)
            assert status == 0, log
            results = json.loads((tmp_path / method / "results.json").read_text())
            assert (results["method"], results["env"]) == (method, "lamp_room")
