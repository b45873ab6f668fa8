"""Taking a folder for one command's output."""

from collections.abc import Iterator
from contextlib import contextmanager

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError
from swm_ray.storage.files import TEMPORARY
from swm_ray.storage.locks import Lock

_LOCK = ".lock"
_NOT_CONTENT = (_LOCK, TEMPORARY, "lost+found", ".DS_Store")


def check_empty(path: AnyPath, kind: str) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"--out: {path} is a file. Name a folder")
    if any(not entry.name.startswith(_NOT_CONTENT) for entry in path.glob("*")):
        raise InputError(f"--out: {path} holds files and is not {kind}. Name a new or empty folder")


@contextmanager
def held(path: AnyPath, patience: float = 0) -> Iterator[None]:
    lock = Lock(path / _LOCK, guarded=path)
    try:
        taken = lock.acquire(patience, outlast_dead=True)
    except OSError as error:
        raise InputError(f"--out: cannot write to {path}: {error.strerror}") from None
    if not taken:
        raise InputError(f"{path}: another command is working there. Wait, or choose another --out")
    try:
        yield
    finally:
        lock.release()
