"""Taking a folder for one command's output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from swm_ray.errors import InputError
from swm_ray.storage.files import TEMPORARY

_LOCK = ".lock"
_NOT_CONTENT = (_LOCK, TEMPORARY, "lost+found", ".DS_Store")


def check_empty(path: Path, kind: str) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"--out: {path} is a file. Name a folder")
    if any(not entry.name.startswith(_NOT_CONTENT) for entry in path.glob("*")):
        raise InputError(f"--out: {path} holds files and is not {kind}. Name a new or empty folder")


@contextmanager
def held(path: Path, patience: float = 0) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens."""
    lock = filelock.FileLock(path / _LOCK, timeout=patience)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{path}: another command is working there. Wait, or choose another --out"
        ) from None
    except OSError as error:
        raise InputError(f"--out: cannot write to {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
