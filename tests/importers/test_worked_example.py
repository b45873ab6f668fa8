import re
import shlex
import subprocess
import sys
from pathlib import Path

from swm_ray.data.dataset import Dataset

PAGE = Path(__file__).parents[2] / "docs/data.md"


def test_the_docs_example_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = PAGE.read_text().split("## A worked example")[1].split("\n## ")[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", example, re.DOTALL))
    subprocess.run([sys.executable, "-c", blocks["python"]], check=True)
    importing, inspecting, _training = (shlex.split(line)[1:] for line in blocks["sh"].splitlines())
    assert cli(*importing).status == 0
    assert "Faults    none found" in cli(*inspecting).out
    dataset = Dataset.open("puck")
    assert (dataset.episodes, dataset.state_width) == (24, 2)
    assert dataset.store.lengths.min() > 40
    assert Path("puck/contact_sheet.png").is_file()
