"""Hashes of the user's code and files that a config names, and that no setting shows."""

import glob
import hashlib
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swm_ray.config.components import import_from
from swm_ray.config.run import RunConfig
from swm_ray.config.user_state import recall, remember
from swm_ray.config.variables import (
    expand,
    leaves,
    names_secret,
    slow_digest,
    variables_in,
    without_credentials,
)
from swm_ray.envs.factories import find_factory
from swm_ray.envs.imports import closure_of, library_records
from swm_ray.errors import RunError
from swm_ray.hashing import digest

# By "key: what it leads to", as in "env.entry_point: physics.py".
Sources = dict[str, str]

_LIBRARY = ": the installed "
_OUTPUT = ": writes "
_SCENES = (".xml", ".urdf", ".mjcf", ".sdf")
_CODE_IN_TEXT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")
_FIELD = re.compile(r"\{[^{}]*\}|%\d*[ds]")  # as in level_{}.txt
_NO_INPUTS = ("__pycache__", "swm_cache", "mlflow_artifacts", "mlflow.db", "site-packages")

_written: set[str] = set()  # kinds of file that an environment was seen to change, such as its log
_confirmed: list[Mapping[str, str]] = []


def find_sources(config: RunConfig, keys: tuple[str, ...] = ("",)) -> Sources:
    """Of the settings that begin with any of `keys`."""
    files, packages = _inputs(config, keys)
    contents = {f"{key}{_LIBRARY}{name}": library_records(name).encode() for key, name in packages}
    found: Sources = {}
    for label, paths in files.items():
        _written.update(kind for path in paths for kind in _outputs_seen(path))
        contents[label] = b"".join(map(_content, paths))
        kinds = (_kind(file, path) for path in paths for file in _files(path)) if _written else ()
        found |= {label.partition(":")[0] + _OUTPUT + one: "" for one in _written & {*kinds}}
    found |= {label: hashlib.sha256(one).hexdigest() for label, one in contents.items() if one}
    for key, text in _given(config, keys):
        for name in variables_in(text):
            value = str(expand(f"${{{name}}}", key))
            # A secret decides no result, and may be replaced while a run is unfinished.
            if not (names_secret(key, "") or names_secret(name, name)):
                found[f"{key}: ${{{name}}}"] = slow_digest(without_credentials(value))
    return dict(sorted(found.items()))


def under(sources: Mapping[str, str], *prefixes: str) -> Sources:
    return {label: value for label, value in sources.items() if label.startswith(prefixes)}


def differing(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Another build of a library misses the cache, and stops no run."""
    return [one for one in before if _LIBRARY not in one and before[one] != now.get(one, "")]


def is_argument(label: str) -> bool:
    return label.endswith(": its files")


def output_hint(label: str) -> str:
    return ". If your code writes there, name a path that does not exist yet" * is_argument(label)


def require_same_copy(config: RunConfig, drivers: Mapping[str, str]) -> None:
    """On a worker, which would otherwise store what other code made under the driver's keys.

    A process keeps the modules that it has imported, so one check holds for all its work.
    """
    if drivers and drivers not in _confirmed:
        _written.update(label.partition(_OUTPUT)[2] for label in drivers if _OUTPUT in label)
        keys = tuple({label.partition(":")[0] for label in drivers})
        if labels := differing(drivers, find_sources(config, keys)):
            raise RunError(
                f"{labels[0]} is not the same on node {socket.gethostname()} as where the command "
                "began. Undo the edit, give every node the same copy, or submit with --working-dir"
                + output_hint(labels[0])
            )
        _confirmed.append(drivers)


@contextmanager
def noting_outputs(config: RunConfig) -> Iterator[None]:
    """Goes round a trial of the environment. A file that changes meanwhile is not its input."""
    paths = [path for named in _inputs(config, ("env.", "data."))[0].values() for path in named]
    before = list(map(_stamps, paths))
    yield
    for path, was in zip(paths, before, strict=True):
        if kinds := {_kind(file, path) for file, *_ in {*_stamps(path)} - {*was}}:
            _written.update(kinds)
            # A later trial may leave them alone, as one that finds its own cache does.
            remember(
                "outputs", digest(str(path.absolute())), "\n".join(kinds | _outputs_seen(path))
            )


def _outputs_seen(path: Path) -> set[str]:
    return {*(recall("outputs", digest(str(path.absolute()))) or "").splitlines()}


def _kind(file: Path, within: Path) -> str:
    """Its name without the numbers and ids that tell apart the logs of several workers."""
    return re.sub(r"[0-9a-f-]{8,}|\d+", "#", os.path.relpath(file, within.parent))


def _inputs(
    config: RunConfig, keys: tuple[str, ...]
) -> tuple[dict[str, list[Path]], set[tuple[str, str]]]:
    """Files and folders by label, and installed packages by key."""
    files: dict[str, list[Path]] = {}
    packages: set[tuple[str, str]] = set()
    for key, modules in _modules(config, keys):
        code, assets, libraries = closure_of(modules)
        files |= {f"{key}: {name.replace('.', '/')}.py": [path] for name, path in code.items()}
        files |= {f"{key}: {name}": [path] for name, path in assets.items()}
        packages |= {(key, name) for name in libraries}
    for key, text in _arguments(config, keys):
        for part in [text] if os.path.exists(text) else re.split("[,;]", text):
            if re.search(r"[\w.]", _FIELD.sub("", part)):  # a separator such as "/" names no folder
                path = os.path.expanduser(part.strip())
                pattern = glob.escape(path) if os.path.exists(path) else _FIELD.sub("*", path)
                named = map(Path, sorted(glob.glob(pattern, recursive=True)))
                files.setdefault(f"{key}: its files", []).extend(named)
    return files, packages


def _given(config: RunConfig, keys: tuple[str, ...]) -> list[tuple[str, Any]]:
    """Every plain value that the user's code is called with."""
    given = leaves(config.env.kwargs, "env.kwargs")
    # A file may be a mapping's key, as in {easy.txt: 0.7}. Only a file's has a dot or a slash.
    given += [("env.kwargs.*", name) for name in _keys(config.env.kwargs) if {*"./"} & {*name}]
    given.append(("env.backgrounds", getattr(config.env, "backgrounds", None)))
    given += [leaf for one in config.plug_ins() for leaf in leaves(one.options, one.options_key)]
    return [(key, value) for key, value in given if key.startswith(keys)]


def _keys(tree: Any) -> Iterator[str]:
    if isinstance(tree, Mapping):
        yield from map(str, tree)
        tree = [*tree.values()]
    for inner in tree if isinstance(tree, list | tuple) else ():
        yield from _keys(inner)


def _arguments(config: RunConfig, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    given = ((key, expand(value, key)) for key, value in _given(config, keys))
    return ((key, value) for key, value in given if isinstance(value, str) and "\0" not in value)


def _modules(config: RunConfig, keys: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    import_from(config.env.path)
    if config.env.entry_point and "env.entry_point".startswith(keys):
        named = config.env.entry_point.removeprefix("gym:").rpartition(":")[0]
        yield "env.entry_point", [named, *find_factory(config.env).modules]
    for one in config.plug_ins():
        if one.key.startswith(keys) and not one.is_shipped:
            yield one.key, [one.name.partition(":")[0], getattr(one.find(), "__module__", "")]
    for key, text in _arguments(config, keys):
        if match := _CODE_IN_TEXT.fullmatch(text):
            yield key, [match[1]]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    if (path / "state.json").is_file() and (path / "weights").is_dir():  # a run, as an opponent
        return _files(path / "weights")
    found = []
    for folder, folders, names in os.walk(path, followlinks=True):
        if {"state.json", "config.yaml"} <= {*names} or "sweep.json" in names:
            folders[:] = names[:] = []
        for listed in (folders, names):
            listed[:] = [one for one in listed if one[0] != "." and one not in _NO_INPUTS]
        found += [file for name in names if (file := Path(folder, name)).is_file()]
    return sorted(found)


def _with_included(path: Path) -> list[Path]:
    """A simulator's scene names further scenes, meshes and textures."""
    files, folders = _files(path), [""]
    for file in files if path.suffix in _SCENES else ():
        text = file.read_text("latin-1") if file.suffix in _SCENES else ""
        folders += re.findall(r"\wdir=[\"']([^\"']+)", text)
        for name in re.findall(r"\bfile\w*=[\"']([^\"']+)", text):
            places = (base / one / name for base in (path.parent, file.parent) for one in folders)
            files += sorted({p.resolve() for p in places if p.is_file()} - {*files})
    return files


def _content(path: Path) -> bytes:
    parts = []
    for file in (one for one in _with_included(path) if _kind(one, path) not in _written):
        with file.open("rb") as handle:
            name = os.path.relpath(file, path) if path.is_dir() else ""
            parts += [os.fsencode(name), hashlib.file_digest(handle, "sha256").digest()]
    return b"".join(parts)


def _stamps(path: Path) -> list[tuple[Path, int, int]]:
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(path)]
