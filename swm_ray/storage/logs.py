"""A log that grows. A bucket cannot append, so there it is uploaded again now and then."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from swm_ray.buckets.path import AnyPath
from swm_ray.buckets.service import OutageError
from swm_ray.storage.files import temporary_name
from swm_ray.storage.node_cache import own_scratch

_UPLOAD_SECONDS = 15


@contextmanager
def appending(path: AnyPath) -> Iterator[TextIO]:
    if isinstance(path, Path):
        path.parent.mkdir(exist_ok=True)
        with path.open("a", 1, "utf-8", "replace") as log:
            yield log
        return
    copy, closed = temporary_name(own_scratch() / "log"), threading.Event()
    copy.write_bytes(path.read_bytes() if path.is_file() else b"")

    def upload() -> None:
        sent, last = -1, False
        while not last:
            last = closed.wait(_UPLOAD_SECONDS)
            if copy.stat().st_size != sent:
                with suppress(OutageError):
                    path.write_bytes(content := copy.read_bytes())
                    sent = len(content)

    (uploader := threading.Thread(target=upload, daemon=True)).start()
    try:
        with appending(copy) as local:
            yield local
    finally:
        closed.set()
        uploader.join()
        copy.unlink()
