"""Single files that appear whole or not at all."""

import errno
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swm_ray.errors import InputError, RunError

FORMAT = 1
TEMPORARY = ".partial-"

_SEAL = "seal"
# safetensors, Arrow and Ray each wrap the system's error in their own, and keep its text alone.
_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class DamagedError(InputError):
    """A stored file that is missing, cut short or altered."""


class DiskFullError(RunError):
    """A write that the disk, a quota or a limit on file sizes refused."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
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


def temporary_name(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY}{secrets.token_hex(6)}-{path.name}")


def write_bytes(path: Path, content: bytes) -> None:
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


def write_json(path: Path, record: dict[str, Any], sealed: bool = False) -> None:
    """A sealed record holds its own hash, so damage shows even where it leaves valid JSON."""
    seal = {_SEAL: _seal(record)} if sealed else {}
    try:
        text = json.dumps({"format": FORMAT, **record, **seal}, indent=1, allow_nan=False)
    except ValueError:
        found = re.search(r'"([^"]*)": [^"]*(NaN|Infinity)', json.dumps(record))
        name = f"'{found[1]}'" if found else "a number"
        raise RunError(f"{path}: {name} is not finite, so it was not saved") from None
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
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


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
