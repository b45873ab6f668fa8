"""Removing what killed processes left under temporary names, and nothing that is in use."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from glob import escape
from pathlib import Path

import filelock

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.storage.files import TEMPORARY, Either, remove_tree, temporary_name

_IN_USE = ".in-use"


def remove_leftovers(folder: AnyPath, name: str | None = None) -> None:
    """Those of one name, or of all. The caller holds the lock that their writers would hold."""
    if isinstance(folder, BucketPath):  # files are written there under their own names
        return
    for entry in list(folder.glob(f"{TEMPORARY}*{f'-{escape(name)}' if name else ''}")):
        with suppress(OSError):  # which includes the lock's timeout
            if not entry.is_dir():
                entry.unlink()
                continue
            if (entry / _IN_USE).exists():
                with filelock.FileLock(entry / _IN_USE, timeout=0):
                    pass
            shutil.rmtree(entry)


@contextmanager
def scratch_folder(path: Either) -> Iterator[Either]:
    """For work under no other lock: it takes the place of any that a killed process left."""
    remove_leftovers(path.parent, path.name)
    scratch = temporary_name(path)
    try:
        with filelock.FileLock(scratch / _IN_USE) if isinstance(scratch, Path) else nullcontext():
            yield scratch
    finally:
        remove_tree(scratch)


@contextmanager
def driver_scratch() -> Iterator[Path]:
    """For Ray's own state, which nothing resumes from. No other node needs to see it."""
    path = Path(tempfile.gettempdir(), f"swm_ray.{os.getuid()}")
    with ExitStack() as stack:
        with filelock.FileLock(f"{path}.lock"):  # a folder is not marked as in use at once
            scratch = stack.enter_context(scratch_folder(path))
        yield scratch
