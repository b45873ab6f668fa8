"""A folder of files with a manifest, which appears whole or not at all.

Shards, checkpoints and weights are all bundles. A bundle never changes once it has its name.
On a disk it is renamed into place. In a bucket its manifest is written last, and removed first.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.buckets.service import side_by_side
from swm_ray.log import notice
from swm_ray.storage.files import (
    DamagedError,
    await_file,
    file_digest,
    read_json,
    remove_tree,
    temporary_name,
    write_json,
    writing,
)
from swm_ray.storage.node_cache import copy_of, node_folder, own_scratch

MANIFEST = "manifest.json"

Read = TypeVar("Read")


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
def write_bundle(path: AnyPath) -> Iterator[Draft]:
    with _staged(path) if isinstance(path, Path) else _uploaded(path) as folder:
        draft = Draft(folder, {})
        yield draft
        files = {}
        for file in sorted(folder.iterdir()):
            file.chmod(folder.stat().st_mode & 0o666)  # some writers ignore the umask
            with file.open("rb") as handle:
                os.fsync(handle.fileno())
            files[file.name] = {"bytes": file.stat().st_size, "sha256": file_digest(file)}
        write_json(folder / MANIFEST, {**draft.facts, "files": files}, sealed=True)


@contextmanager
def _uploaded(path: BucketPath) -> Iterator[Path]:
    folder = temporary_name(own_scratch() / "bundle")
    try:
        with writing(node_folder()):
            folder.mkdir()
            yield folder
        copy_bundle(folder, path)
        for name, facts in read_json(folder / MANIFEST)["files"].items():
            copy_of(facts["sha256"], facts["bytes"], (folder / name).rename)
    finally:
        remove_tree(folder)


def has_bundle(path: AnyPath) -> bool:
    return path.exists() if isinstance(path, Path) else (path / MANIFEST).is_file()


def read_bundle(path: AnyPath) -> dict[str, Any]:
    """The manifest, once the files match it. Dates prove nothing, since copies keep them.

    In a bucket their sizes are checked here, and their hashes when they are fetched.
    """
    manifest = read_json(path / MANIFEST)
    if not isinstance(files := manifest.get("files"), dict):
        raise DamagedError(f"{path / MANIFEST}: is damaged. Restore it from a copy")
    listed = path.files() if isinstance(path, BucketPath) and files else {}
    for name, expected in files.items():
        if isinstance(file := path / name, Path):
            whole = file.is_file() and file.stat().st_size == expected["bytes"]
            whole = whole and file_digest(file) == expected["sha256"]
        else:
            whole = name in listed and listed[name].size == expected["bytes"]
        if not whole:
            raise DamagedError(f"{file}: is missing or damaged. Restore it from a copy")
    return manifest


def open_member(
    path: AnyPath, name: str, manifest: dict[str, Any], read: Callable[[Path], Read]
) -> Read:
    """What `read` makes of one of a bundle's files. One from a bucket is copied to the node."""
    if isinstance(file := path / name, Path):
        return read(file)
    expected = manifest["files"][name]
    if not re.fullmatch("[0-9a-f]{64}", str(expected["sha256"])):  # it names the copy
        raise DamagedError(f"{path / MANIFEST}: is damaged. Restore it from a copy")

    def fetch(target: Path) -> None:
        for _ in range(2):
            with suppress(FileNotFoundError):
                file.download(target)
                if file_digest(target) == expected["sha256"]:
                    return
        raise DamagedError(
            f"{file}: is missing or damaged. Restore it from a copy. In a cache, delete "
            f"{path / MANIFEST} to have it made again"
        )

    while True:
        copy = copy_of(expected["sha256"], expected["bytes"], fetch)
        try:
            return read(copy)
        except (OSError, RuntimeError):
            if copy.exists():  # otherwise another process has just evicted it
                raise


def usable(path: AnyPath, fetch: bool = True) -> bool:
    """Whether a bundle that can be made again is there. A damaged one is removed, with a notice.

    One in a bucket is fetched, or else judged by its sizes.
    """
    if not has_bundle(path):
        return False
    try:
        manifest = read_bundle(path)
        for name in manifest["files"] if fetch else ():
            open_member(path, name, manifest, str)
    except DamagedError:
        notice(f"{path} is damaged, and will be made again")
        remove_bundle(path)
        return False
    return True


def await_bundle(path: AnyPath) -> None:
    """For one that a worker has reported done."""
    await_file(path / MANIFEST)


def copy_bundle(source: AnyPath, path: AnyPath) -> None:
    if isinstance(path, BucketPath):
        if not has_bundle(path):
            names = read_json(source / MANIFEST)["files"]
            side_by_side(lambda name: (path / name).copy_from(source / name), names)
            (path / MANIFEST).write_bytes((source / MANIFEST).read_bytes())
        return
    with _staged(path) as folder:
        for file in source.iterdir():
            if isinstance(file, Path):
                shutil.copy2(file, folder)
            else:
                file.download(folder / file.name)
            with (folder / file.name).open("rb") as copy:
                os.fsync(copy.fileno())


def remove_bundle(path: AnyPath, record: str = MANIFEST) -> None:
    if isinstance(path, BucketPath):
        (path / record).unlink(missing_ok=True)
        path.remove_tree()
        return
    doomed = temporary_name(path)
    try:
        path.rename(doomed)
    except FileNotFoundError:
        return
    remove_tree(doomed)
