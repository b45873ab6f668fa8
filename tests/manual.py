"""The code blocks of the manual, for tests that do as a reader would."""

import json
import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)


def write_files(page, folder):
    """A block that a reader is to save has the file's name in its first line."""
    for block in blocks(page, "(?:python|yaml)"):
        (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block)


def notebook_code(path):
    cells = json.loads(path.read_text())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def commands(block):
    """The arguments of each `swm-ray` line."""
    lines = (shlex.split(line, comments=True) for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["swm-ray"]]
