"""Rules of the source as a whole that the import contracts cannot state."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import swm_ray

PACKAGE = Path(swm_ray.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def test_a_class_name_means_one_thing():
    nodes = (node for tree in TREES.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_compares_with_a_methods_name():
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare | ast.MatchValue):
                words = {one.value for one in ast.walk(node) if isinstance(one, ast.Constant)}
                assert not words & {"swm", "dreamer"}, f"{path}:{node.lineno}"


def test_what_runs_on_a_bare_gpu_machine_needs_neither_ray_nor_mlflow():
    program = (
        "import sys; sys.modules.update(ray=None, mlflow=None); "
        "import swm_ray.protocols, swm_ray.analyses, swm_ray.bench.gpu"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
