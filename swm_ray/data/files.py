"""Single files that appear whole or not at all."""

import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import Any

from swm_ray.errors import InputError

FORMAT = 1
TEMPORARY = ".partial-"


class DamagedError(InputError):
    """A stored file that is missing, cut short or altered."""


def temporary_name(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY}{secrets.token_hex(6)}-{path.name}")


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = temporary_name(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **record}, indent=1, allow_nan=False)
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
    return record


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
