"""What a node must have before it works for a run. One that joins later is held to it too."""

import os
import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.errors import InputError
from swm_ray.storage.leftovers import scratch_folder
from swm_ray.version import __version__

INSTALL = "Install it on every node, or submit with --working-dir"


class Admission(NamedTuple):
    version: str = __version__
    files: tuple[Path, ...] = ()  # that a node must see
    buckets: tuple[BucketPath, ...] = ()

    def require(self, patient: bool = True) -> None:
        """A node that joins later may have met an outage, and sits it out."""
        node = f"node {socket.gethostname()}"
        if self.version != __version__:
            raise InputError(
                f"{node} has swm_ray {__version__}, and the driver {self.version}. {INSTALL}"
            )
        for file in (file for file in self.files if not file.exists()):
            raise InputError(
                f"{node} cannot see {file.parent}. Put --out, runtime.cache and --data in a "
                "bucket (s3:// or gs://), or on storage that every node mounts at that path"
            )
        try:
            for path in self.buckets:
                path.reach(patient)
        except InputError as error:
            raise InputError(f"{node}: {error}") from None

    def examine(self) -> bool:
        """At a run's start. Returns whether the node has the compiler that triton needs."""
        self.require(patient=False)
        return any(map(shutil.which, (os.environ.get("CC") or "gcc", "clang")))


@contextmanager
def admitting(written: Sequence[AnyPath], read: Sequence[AnyPath]) -> Iterator[Admission]:
    """A node may have a folder of the same name, so each that is `written` gets a new one in it."""
    with ExitStack() as stack:
        local = (folder / "probe" for folder in written if isinstance(folder, Path))
        markers = [stack.enter_context(scratch_folder(one)) for one in local]
        files = (*markers, *(file for file in read if isinstance(file, Path)))
        buckets = (one for one in (*written, *read) if isinstance(one, BucketPath))
        yield Admission(files=files, buckets=(*buckets,))
