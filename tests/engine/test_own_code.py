"""A user's code and secrets, through whole commands."""

import json
import shutil
import sqlite3

import pytest

from swm_ray.storage.run_folder import RunFolder

SECRET = "sk-live-4711-sesame"
LICENSED = f"""
from licence_terms import TOLERANCE
from toy_envs import Slider


class Licensed(Slider):
    def __init__(self, api_key):
        assert api_key[::-1] == {SECRET[::-1]!r}, api_key
        super().__init__(TOLERANCE)
"""
SMALL = ("--preset", "smoke", "eval.animations=0", "eval.episodes=2", "sae.steps=2")


@pytest.mark.slow
def test_edits_are_noticed_and_a_secret_is_in_no_file(cli, cluster, tmp_path):
    (lab := tmp_path / "lab").mkdir()
    (lab / "licensed.py").write_text(LICENSED)
    (terms := lab / "licence_terms.py").write_text("TOLERANCE = 0.05")
    card = {"env": {"entry_point": "licensed:Licensed", "kwargs": {"api_key": SECRET}}}
    (lab / "card.yaml").write_text(json.dumps(card))
    train, run = ("train", "--env", lab / "card.yaml", *SMALL), tmp_path / "runs/first"
    ending = cli(*train, "--out", run, "dynamics.steps=2")
    assert ending.status == 0, ending.err
    written = [file for file in run.parent.rglob("*") if file.is_file()]
    assert sqlite3.connect(run.parent / "mlflow.db").execute("select * from params").fetchall()
    assert not [file for file in written if SECRET.encode() in file.read_bytes()]
    refused = cli(*train, "--dry-run", f"env.kwargs.api_key={SECRET}-old")
    assert (refused.status, "***" in refused.err, SECRET in refused.err) == (2, True, False)
    assert "episodes and their timings are taken" in cli("evaluate", run).err

    terms.write_text("TOLERANCE = 0.005")
    again = cli("evaluate", run)
    assert (again.status, "are taken" in again.err) == (0, False), again.err
    assert "licence_terms.py has changed" in cli(*train, "--out", run, "dynamics.steps=2").err
    assert cli(*train, "--out", run.with_name("second"), "--until", "collect").status == 0
    first, second = (RunFolder(one).finished["collect"] for one in (run, run.with_name("second")))
    assert first.key != second.key


@pytest.mark.parametrize("method", ["swm", "dreamer"])
def test_a_worker_with_another_copy_stores_nothing(cli, cluster, tmp_path, monkeypatch, method):
    """The driver finds the module on its own path, and workers in the card's folder."""
    name = f"copied_{method}"
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / f"{name}.py").write_text("from toy_envs import Slider")
    (theirs / "card.yaml").write_text(f"env: {{entry_point: '{name}:Slider'}}")
    ours = shutil.copytree(theirs, tmp_path / "ours")
    (ours / f"{name}.py").write_text("from toy_envs import Unsettable, Slider")
    monkeypatch.syspath_prepend(ours)
    words = ("--env", theirs / "card.yaml", "--preset", "smoke", "--out", tmp_path / "run")
    ending = cli("train", method, *words)
    assert (ending.status, f"{name}.py is not the same on node" in ending.err) == (1, True)
    assert not [*tmp_path.glob("swm_cache/episodes/*/0*"), *tmp_path.glob("run/resume/*/check*/*")]
