"""The files that a user's module draws on, found by reading it.

What a process has loaded so far would differ between the driver and a worker, and would lack the
imports inside functions.
"""

import ast
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_MODULE_NAME = re.compile(r"(\.*[A-Za-z_][\w.]*)(?::[\w./-]+)?")
_IMPORTERS = ("import_module", "__import__")
_PATH_MAKERS = ("Path", "join", "joinpath", "with_name", "listdir")
_WRITING = re.compile(r"[wax][bt+]*")
_PATH_WRITERS = ("write_text", "write_bytes", "mkdir")
_WRITERS = ("makedirs", "save", "savez", "savetxt", "savefig", "to_csv", "imwrite", "FileHandler")
_NEVER_FOLLOWED = {"swm_ray", "__main__", *sys.stdlib_module_names}


class Closure(NamedTuple):
    code: dict[str, Path]  # by module name
    assets: dict[str, Path]  # files that the code names, by the name that it gives
    libraries: set[str]  # installed packages that it imports


def closure_of(modules: Iterable[str]) -> Closure:
    """Follows imports through the modules' own packages, and all code that is not installed."""
    waiting = [name for name in modules if name]
    own = {name.partition(".")[0] for name in waiting} - {"gymnasium"}
    found, seen = Closure({}, {}, set()), set()
    while waiting:
        name = waiting.pop()
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if name in seen or top in _NEVER_FOLLOWED:
            continue
        seen.add(name)
        if top not in own and _is_installed(top):
            found.libraries.add(top)
            continue
        waiting += [parent] if parent else []
        if (spec := _spec(name)) and spec.has_location and spec.origin:
            found.code[name] = file = Path(spec.origin)
            tree = _parsed(file)
            waiting += _imported(tree, spec.parent or "")
            found.assets.update(_assets(tree, file.parent))
    return found


def library_records(package: str) -> str:
    """pip's list of its files with their hashes, which tells apart two builds of one version."""
    owners = map(metadata.distribution, _owners().get(package, ()))
    return "".join(sorted(one.read_text("RECORD") or one.version for one in owners))


@cache
def _owners() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _spec(name: str) -> ModuleSpec | None:
    """`find_spec` would import a dotted name's packages, and so run code that nothing asked for."""
    parent, _, last = name.rpartition(".")
    if not parent:
        with suppress(ValueError):  # a module that was made in memory
            return find_spec(name)
        return None
    if folders := getattr(_spec(parent), "submodule_search_locations", None):
        if spec := PathFinder.find_spec(last, list(folders)):
            spec.name = name
        return spec
    return None


def _is_installed(package: str) -> bool:
    spec = _spec(package)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    homes = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return bool(place) and (
        str(place).startswith(homes) or "site-packages" in Path(str(place)).parts
    )


def _parsed(file: Path) -> ast.AST:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):  # compiled code, or a file that is never imported
        return ast.Module([], [])


def _texts(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str) and len(value) < 200]


def _imported(tree: ast.AST, package: str) -> Iterator[str]:
    def absolute(name: str, level: int) -> str:
        base = package.rsplit(".", level - 1)[0] if level else ""
        return f"{base}.{name}".strip(".")

    by_name = False
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (module := absolute(node.module or "", node.level))
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Name | ast.Attribute):
            by_name |= _word(node) in _IMPORTERS
    # A plain word counts as a module only beside `import_module`: "train" is seldom train.py.
    for text in _texts(tree):
        if (match := _MODULE_NAME.fullmatch(text)) and (by_name or ":" in text):
            name = match[1].lstrip(".")
            yield absolute(name, len(match[1]) - len(name))


def _assets(tree: ast.AST, folder: Path) -> Iterator[tuple[str, Path]]:
    """As in `Path(__file__).parent / "assets" / "arm.xml"`."""
    texts, outputs = set(_texts(tree)), _outputs(tree)
    inner = sorted(text for text in texts if re.fullmatch(r"[\w./-]*\w/?", text))
    folders = [folder, *(folder / text for text in inner if (folder / text).is_dir())]
    used = set()
    for name in filter(re.compile(r"[\w ./-]*\w\.\w+").fullmatch, texts - outputs):
        if place := next((one for one in (*folders, Path()) if (one / name).is_file()), None):
            used.add(place)
            yield name, place / name
    # The code must work out the names within a folder that it joins to a path.
    for name in sorted({*inner} & {*_path_parts(tree)} - outputs):
        place = next((one / name for one in (*folders, Path()) if (one / name).is_dir()), None)
        outside = ".." in name or name.startswith("/")
        if place and not (outside or place in used or (place / "__init__.py").exists()):
            yield name, place


def _path_parts(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            yield from _texts(node.right)
        elif isinstance(node, ast.Call) and _word(node.func) in _PATH_MAKERS:
            yield from (text for argument in node.args for text in _texts(argument))


def _outputs(tree: ast.AST) -> set[str]:
    """Texts in the paths that the code writes to, directly or through one variable."""
    paths: list[ast.AST] = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        modes = [one for part in (*call.args, *call.keywords) for one in _texts(part)[:1]]
        opens = _word(call.func) == "open" and any(map(_WRITING.fullmatch, modes))
        if opens or _word(call.func) in _PATH_WRITERS:
            paths += [call.func, *call.args[:opens]]
        elif _word(call.func) in _WRITERS:
            paths += call.args[1:2] if ast.unparse(call.func) == "torch.save" else call.args[:1]
    names = {_word(node) for path in paths for node in ast.walk(path)} - {""}
    assigned = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    paths += [node.value for node in assigned if names & {*map(_word, node.targets)}]
    return {text for path in paths for text in _texts(path)}


def _word(node: ast.AST) -> str:
    return getattr(node, "id", getattr(node, "attr", ""))
