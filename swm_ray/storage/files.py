"""Single files that appear whole or not at all."""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.errors import InputError, RunError

FORMAT = 1
TEMPORARY = ".partial-"

Either = TypeVar("Either", Path, BucketPath, AnyPath)

_SEAL = "seal"
_NFS_SECONDS = 70
# safetensors, Arrow and Ray each wrap the system's error in their own, and keep its text alone.
_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class DamagedError(InputError):
    """A stored file that is missing, cut short or altered."""


class DiskFullError(RunError):
    """A write that the disk, a quota or a limit on file sizes refused."""


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """One message for a full disk. The innermost use that names a lasting path gives it."""
    try:
        yield
    except Exception as error:
        cause = next((cause for cause in _NO_ROOM if cause in str(error)), None)
        lasting = TEMPORARY not in str(error)
        if not cause or (lasting and isinstance(error, DiskFullError)):
            raise
        place = (lasting and getattr(error, "filename", None)) or path
        raise DiskFullError(
            f"{place}: cannot be written: {cause}. What was saved is intact. "
            "Make room, and repeat the command"
        ) from None


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the closest folder above it that exists."""
    return next(place for place in (path, *path.parents) if place.exists())


def obstacle(path: AnyPath) -> AnyPath | None:
    """What keeps a folder from being written there."""
    if isinstance(path, BucketPath):
        return path if path.is_file() or not can_write(path) else None
    nearest = next(one for one in (path, *path.absolute().parents) if os.path.lexists(one))
    return None if nearest.is_dir() and os.access(nearest, os.W_OK) else nearest


def can_write(folder: AnyPath) -> bool:
    if isinstance(folder, Path):
        return os.access(folder, os.W_OK)
    try:
        (probe := temporary_name(folder / "probe")).write_bytes(b"")
    except InputError:
        return False
    probe.unlink(missing_ok=True)
    return True


def remove_tree(folder: AnyPath) -> None:
    if isinstance(folder, BucketPath):
        folder.remove_tree()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def await_file(path: AnyPath) -> None:
    """For one that another node has written. NFS remembers "not found" for up to a minute."""
    deadline = time.monotonic() + _NFS_SECONDS
    while isinstance(path, Path) and not path.exists() and time.monotonic() < deadline:
        with suppress(OSError):  # opening a folder makes the client ask the server about it
            os.listdir(nearest_existing(path.parent))
        time.sleep(0.05)


def temporary_name(path: Either) -> Either:
    return path.with_name(f"{TEMPORARY}{secrets.token_hex(6)}-{path.name}")


def write_bytes(path: AnyPath, content: bytes) -> None:
    if isinstance(path, BucketPath):
        path.write_bytes(content)
        return
    partial = temporary_name(path)
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: AnyPath, record: dict[str, Any], sealed: bool = False) -> None:
    """A sealed record holds its own hash, so damage shows even where it leaves valid JSON."""
    seal = {_SEAL: _seal(record)} if sealed else {}
    try:
        text = json.dumps({"format": FORMAT, **record, **seal}, indent=1, allow_nan=False)
    except ValueError:
        found = re.search(r'"([^"]*)": [^"]*(NaN|Infinity)', json.dumps(record))
        name = f"'{found[1]}'" if found else "a number"
        raise RunError(f"{path}: {name} is not finite, so it was not saved") from None
    write_bytes(path, f"{text}\n".encode())


def read_json(path: AnyPath) -> dict[str, Any]:
    """A record that `write_json` wrote, without its format number."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        newer = record.pop("format") > FORMAT
    except OSError as error:
        raise DamagedError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedError(f"{path}: is damaged. Restore it from a copy") from None
    if newer:
        raise InputError(f"{path}: has the format of a later release. Upgrade swm_ray")
    if _SEAL in record and record.pop(_SEAL) != _seal(record):
        raise DamagedError(f"{path}: is damaged. Restore it from a copy")
    return record


def _seal(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


def file_digest(path: AnyPath) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
