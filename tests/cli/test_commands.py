import json
import os
import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from swm_ray.config.cards import shipped_cards
from swm_ray.config.resolve import resolve

REFUSALS = {
    "trian": "Did you mean 'train'",
    "train smw": "Did you mean 'swm'",
    "train --env wal": "Did you mean 'wall'",
    "train --env Breakout": "Did you mean 'atari/breakout'",
    "train --env atary/pong": "Did you mean 'atari/<game>'",
    "train --env Pendulum-v1": "Did you mean 'gym:Pendulum-v1'",
    "train --env xyz": "Choose from: atari/<game>, catch,",
    "train --env lamp.py": "gym:lamp:<id>",
    "train train.steps=100": "It is for `train dreamer`",
    "train dreamer sae.top_k=8": "It is for `train swm`",
    "train --resume": "The same command resumes",
    "train --env missing.yaml": "missing.yaml: cannot be read",
    "train --config missing.yaml": "missing.yaml: cannot be read",
    "train --presett smoke": "Did you mean '--preset'",
    "train --sae.top_k=3": "no dashes",
    "train --seed x": "invalid int value",
    "train --seed 1 seed=2": "given twice",
    "train --init a --init=b": "--init is given twice",
    "train --out hdfs://host/run": "--out: hdfs:// is not supported",
    "train runtime.cache=az://bucket/cache": "az:// is not supported",
    "tune planners --gpus 0.5 runtime.device=cpu": "hold a GPU and not use it",
    "compare s3://no-such/sweep": "s3://no-such: there is no such bucket",
    "dataset import a --out b --out c": "--out is given twice",
    "train --until dinamics": "Did you mean 'dynamics'",
    "train --out notes.txt": "--out: ",
    "train --out /": "--out: ",
    "train --out .": "holds files and is not a run",
    "train runtime.cache=notes.txt/cache": "runtime.cache: ",
    "train runtime.workers=100000": "runtime.workers is 100000",
    "train data.collector=wall_leg": "Did you mean 'wall_legs'",
    "train backbone.name=resnet18": "no ViT of timm",
    "train backbone.image_size=50": "Try 56",
    "train backbone.weights=gone.pth": "does not exist",
    "train backbone.weights=notes.txt": "neither a whole safetensors file",
    "train backbone.name=vit_base_patch14_dinov2": "384 wide",
    "train runtime.train_workers=2 dynamics.batch=1": "dynamics.batch (1) is less",
    "train dreamer --env wall": "is for `train swm`",
    "train swm --env catch": "is for `train dreamer`",
    "train dreamer --env atari": "Write it as atari/<game>",
    "train dreamer --env atari/brekout": "Did you mean 'breakout'",
    "train dreamer --env dmc/cheeta_run": "Did you mean 'cheetah_run'",
    "train dreamer --env distracting/cheetah_run env.backgrounds=nowhere": "nowhere",
    "train dreamer env.difficulty=hard": "'catch' has no such setting",
    "train dreamer env.kwargs.grid=5": "multiple of grid",
    "train dreamer atc.offset=8": "leaves no pairs",
    "train dreamer atc.shift=16": "less than the frame's side",
    "train dreamer train.envs=100": "Raise it to 800",
    "train dreamer runtime.threads=100000": "runtime.threads is 100000",
    "evaluate nowhere": "not a run",
    "evaluate": "required: RUN",
    "ui .": "has no mlflow.db",
}
LIGHT = """
import sys
from swm_ray.cli.main import main
statuses = {main(command.split()) for command in sys.argv[1:]}
print(sorted(statuses), [name for name in ("torch", "ray", "mlflow") if name in sys.modules])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")


def test_a_card_is_not_taken_for_a_settings_file(cli):
    ending = cli("train", "--config", shipped_cards()["wall"])
    assert (ending.status, "Name it with --env" in ending.err) == (2, True)


def test_a_reader_that_leaves_early_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "swm_ray", "tune", "atc_offset", "--dry-run"]
    ending = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (ending.returncode, "Broken pipe" in ending.stderr) == (0, False)


@pytest.mark.parametrize("command", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(cli, tmp_path, command):
    status, out, err = cli(*command.split())
    assert (status, out) == (2, "")
    assert REFUSALS[command] in err.partition("error: ")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_help_refusals_and_dry_runs_load_none_of_the_slow_libraries():
    light = [words for words in REFUSALS if "resnet18" not in words]  # only timm knows its names
    command = [sys.executable, "-c", LIGHT, "--help", "train --dry-run", *light]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "[0, 2] []"


def test_a_dry_run_prints_the_config_and_nothing_is_written(cli, tmp_path):
    status, out, _ = cli("train", "sae.top_k=64", "--preset", "paper", "seed=3", "--dry-run")
    expected = resolve(settings=[("preset", "paper"), ("sae.top_k", 64), ("seed", 3)])
    assert (status, yaml.safe_load(out)) == (0, expected.model_dump(mode="json"))
    assert "features 14.7 GB" in out  # 1,920 x 51 frames of 196 x 384 halves
    assert not (tmp_path / "runs").exists()


def test_a_name_with_accents_survives_an_ascii_locale():
    Path("card.yaml").write_bytes("env: {name: café, entry_point: 'toy_envs:Slider'}".encode())
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "swm_ray.train", "--env", "card.yaml", "--dry-run"]
    assert yaml.safe_load(subprocess.check_output(command, env=ascii_only))["env"]["name"] == "café"


def test_the_expected_disk_use_is_near_the_real_one(cli, smoke_run):
    expected = json.loads(cli("train", "--preset", "smoke", "--dry-run", "--json").out)
    for name, size in expected["disk_bytes"].items():
        files = (smoke_run.parent / "swm_cache" / name).rglob("*.npy")
        real = sum(file.stat().st_size for file in files if "held_out" not in file.name)
        assert size == pytest.approx(real, rel=0.2)


def test_doctor_tries_every_part_and_fails_on_a_broken_one(cli, cluster, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    assert cli("doctor").status == 0
    monkeypatch.setenv("MUJOCO_GL", "nonesuch")
    status, out, _ = cli("doctor", "--json")
    checks = {name: check["ok"] for name, check in json.loads(out)["checks"].items()}
    assert status == 1
    assert checks == dict(devices=True, renderer=False, weights=True, roms=True, cluster=True)


def test_ui_serves_the_runs_on_loopback_until_it_is_stopped(cli, smoke_run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another" in cli("ui", smoke_run, "--port", port).err
    command = [
        sys.executable,
        "-m",
        "swm_ray",
        "ui",
        smoke_run,
        "--port",
        str(port),
        "--no-browser",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if f"http://127.0.0.1:{port}" in line)
            run = re.search(r"/runs/(\w+)\?workflowType=machine_learning", said)[1]
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", f"/api/2.0/mlflow/runs/get?run_id={run}")
            assert json.load(connection.getresponse())["run"]["info"]["run_name"] == smoke_run.name
            connection.close()
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
