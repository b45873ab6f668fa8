"""A folder of files with a manifest, which appears whole or not at all.

Shards, checkpoints and weights are all bundles. A bundle never changes once it has its name.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from swm_ray.log import notice
from swm_ray.storage.files import (
    DamagedError,
    file_digest,
    read_json,
    temporary_name,
    write_json,
    writing,
)

MANIFEST = "manifest.json"


class Draft(NamedTuple):
    folder: Path
    facts: dict[str, Any]


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    partial = temporary_name(path)
    try:
        with writing(path):
            partial.mkdir(parents=True)
            yield partial
            try:
                partial.rename(path)
            except OSError:
                if not (path / MANIFEST).exists():  # otherwise another worker made it first
                    raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def write_bundle(path: Path) -> Iterator[Draft]:
    with _staged(path) as folder:
        draft = Draft(folder, {})
        yield draft
        files = {}
        for file in sorted(folder.iterdir()):
            file.chmod(folder.stat().st_mode & 0o666)  # some writers ignore the umask
            with file.open("rb") as handle:
                os.fsync(handle.fileno())
            files[file.name] = {"bytes": file.stat().st_size, "sha256": file_digest(file)}
        write_json(folder / MANIFEST, {**draft.facts, "files": files}, sealed=True)


def read_bundle(path: Path) -> dict[str, Any]:
    """The manifest, once the files match it. Dates prove nothing, since copies keep them."""
    manifest = read_json(path / MANIFEST)
    if not isinstance(manifest.get("files"), dict):
        raise DamagedError(f"{path / MANIFEST}: is damaged. Restore it from a copy")
    for name, expected in manifest["files"].items():
        file = path / name
        whole = file.is_file() and file.stat().st_size == expected["bytes"]
        if not whole or file_digest(file) != expected["sha256"]:
            raise DamagedError(f"{file}: is missing or damaged. Restore it from a copy")
    return manifest


def usable(path: Path) -> bool:
    """Whether a bundle that can be made again is there. A damaged one is removed, with a notice."""
    if not path.exists():
        return False
    try:
        read_bundle(path)
    except DamagedError:
        notice(f"{path} is damaged, and will be made again")
        remove_bundle(path)
        return False
    return True


def copy_bundle(source: Path, path: Path) -> None:
    with _staged(path) as folder:
        for file in source.iterdir():
            with open(shutil.copy2(file, folder), "rb") as copy:
                os.fsync(copy.fileno())


def remove_bundle(path: Path) -> None:
    doomed = temporary_name(path)
    try:
        path.rename(doomed)
    except FileNotFoundError:
        return
    shutil.rmtree(doomed, ignore_errors=True)
