"""The chapters that build on the demo, and its notebook, at the smoke preset's size.

The other three are run beside the tests of environments, data and deployment.
"""

import os
import shutil
import subprocess
import sys

import pytest
from manual import DOCS, blocks, commands, notebook_code, write_files


@pytest.fixture
def folder(smoke_run, tmp_path, monkeypatch):
    shutil.copytree(smoke_run, tmp_path / "runs/wall")
    shutil.copytree(smoke_run.parent / "swm_cache", tmp_path / "runs/swm_cache")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def python(*words):
    subprocess.run([sys.executable, *words], check=True, env=os.environ | {"MPLBACKEND": "agg"})


@pytest.mark.slow
def test_the_demo_the_planner_and_the_sweep_work_as_written(cli, folder, monkeypatch):
    opened, said = [], {}
    monkeypatch.setattr(
        "swm_ray.tracking.dashboard.serve", lambda *given, browse: opened.append(given)
    )
    for page in (f"tutorial/{name}.md" for name in ("demo", "planner", "sweep")):
        write_files(page, folder)
        for verb, *words in commands("".join(blocks(page, "sh"))):
            ending = cli(verb, *words, *["--preset", "smoke"] * (verb in ("train", "tune")))
            assert ending.status == 0, ending.err
            said[verb] = ending.out
    assert "MPC around mine:shoot" in said["evaluate"]
    assert "planner.options.samples=256" in said["tune"]
    assert (
        "only one seed" in (folder / "runs/samples/comparison/comparison.html").read_text().lower()
    )
    assert opened[0][2].name == "samples"
    python("watch.py")
    assert (folder / "path.png").stat().st_size > 5000


def test_the_notebook_runs(folder):
    code = notebook_code(DOCS.parent / "examples/inside.ipynb")
    python("-c", f"{code}\nassert len(path) == 76 and errors.shape == (5,)")
