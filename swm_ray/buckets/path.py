"""A path in a bucket, with as much of `pathlib.Path` as runs and data sets need."""

import errno
import io
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from swm_ray.buckets.service import Bucket, OutageError, is_refusal, side_by_side
from swm_ray.errors import InputError

_URL = re.compile(r"\s*([a-zA-Z][\w+.-]+)://(.*)", re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]{1,221}", re.ASCII)
_FIRST_SECONDS = 3
_PIECE = 16 * 2**20

# Each is called before a write under its folder, and may refuse it. Leases put them here.
GUARDS: dict[Callable[[], None], "BucketPath"] = {}
_found: set[Bucket] = set()


class Stored(NamedTuple):
    size: int
    changed: float  # seconds, by the store's clock


@dataclass(frozen=True)
class BucketPath:
    """It has no `__fspath__`, so code that would take it for a local path fails at once."""

    bucket: Bucket
    parts: tuple[str, ...]

    def __str__(self) -> str:
        return "/".join([str(self.bucket), *self.parts])

    def __truediv__(self, name: str) -> "BucketPath":
        return BucketPath(self.bucket, (*self.parts, *filter(None, name.split("/"))))

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else self.bucket.name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def parent(self) -> "BucketPath":
        return BucketPath(self.bucket, self.parts[:-1])

    def with_name(self, name: str) -> "BucketPath":
        return self.parent / name

    def resolve(self) -> "BucketPath":
        return self

    absolute = resolve

    def exists(self) -> bool:
        return self._kind() != "NotFound"

    def is_file(self) -> bool:
        return self._kind() == "File"

    def is_dir(self) -> bool:
        return self._kind() == "Directory"

    def iterdir(self) -> Iterator["BucketPath"]:
        # Arrow's shallow listing of Google's store leaves the folders out.
        found = self._list(recursive=self.bucket.scheme == "gs")
        names = {one.path[len(self._key) + 1 :].partition("/")[0] for one in found}
        return (self / name for name in sorted(names - {""}))

    def glob(self, pattern: str) -> Iterator["BucketPath"]:
        first, _, rest = pattern.partition("/")
        for path in self.iterdir():
            if fnmatchcase(path.name, first):
                yield from path.glob(rest) if rest else [path]

    def files(self) -> dict[str, Stored]:
        """All that lie below it, by their paths from here."""
        found = (one for one in self._list(True) if one.is_file)
        return {
            one.path[len(self._key) + 1 :]: Stored(one.size, one.mtime_ns / 1e9) for one in found
        }

    def read_bytes(self) -> bytes:
        def read(system: Any) -> bytes:
            with system.open_input_file(self._key) as file:
                content: bytes = file.read()
            # Arrow asks for the size and then for so many bytes, and a writer may come between.
            if system.get_file_info(self._key).size != len(content):
                raise OSError("it changed while it was read")
            return content

        return self._read(read)

    def open(self, mode: Literal["rb"]) -> io.BytesIO:
        return io.BytesIO(self.read_bytes())

    def reader(self) -> Callable[[int, int], memoryview]:
        """From a start and a length to those bytes of a file that never changes. Thread-safe."""
        file = self._read(lambda system: system.open_input_file(self._key))

        def read(start: int, length: int) -> memoryview:
            def whole(system: Any) -> memoryview:
                if len(piece := file.read_at(length, start)) < min(length, file.size() - start):
                    raise OSError("the answer was cut short")
                return memoryview(piece)

            return self._read(whole)

        return read

    def download(self, target: Path) -> None:
        read = self.reader()
        with target.open("wb") as file:
            while file.write(read(file.tell(), _PIECE)) == _PIECE:
                pass

    def upload(self, source: Path) -> None:
        """A failure may leave a part of it under the name, which a manifest then shows."""
        with source.open("rb") as file:

            def send(system: Any) -> None:
                file.seek(0)
                with system.open_output_stream(self._key, compression=None) as stream:
                    shutil.copyfileobj(file, stream, _PIECE)

            self._write(send)

    def write_bytes(self, content: bytes, guarded: bool = True) -> None:
        def send(system: Any) -> None:
            with system.open_output_stream(self._key, compression=None) as stream:
                stream.write(content)

        # Arrow commits a stream that is interrupted, and Ctrl-C reaches the main thread alone.
        if threading.current_thread() is threading.main_thread():
            side_by_side(partial(self._write, guarded=guarded), [send])
        else:
            self._write(send, guarded)

    def copy_from(self, source: "AnyPath") -> None:
        if isinstance(source, Path):
            self.upload(source)
        elif source.bucket == self.bucket:
            self._write(lambda system: system.copy_file(source._key, self._key))
        else:
            self.write_bytes(source.read_bytes())

    def unlink(self, missing_ok: Literal[True], guarded: bool = True) -> None:
        def delete(system: Any) -> None:
            if system.get_file_info(self._key).is_file:
                system.delete_file(self._key)

        with suppress(FileNotFoundError):
            self._write(delete, guarded)

    def remove_tree(self) -> None:
        def delete(system: Any) -> None:
            if system.get_file_info(self._key).type.name == "Directory":
                system.delete_dir(self._key)

        with suppress(FileNotFoundError):
            self._write(delete)

    def reach(self, patient: bool = False) -> None:
        """Refuse a wrong address, key or bucket quickly, where later requests would wait."""

        def look(system: Any) -> bool:
            if system.get_file_info(self._key).type.name != "NotFound":
                return True
            try:
                return bool(system.get_file_info(self.bucket.name).type.name != "NotFound")
            except OSError as error:
                if is_refusal(error):  # of a key that is limited to some folders
                    return True
                raise

        if self.bucket in _found:
            return
        try:
            found = self.bucket.ask("read", look, None if patient else _FIRST_SECONDS)
        except OutageError as error:
            own = "AWS_ENDPOINT_URL" if self.bucket.scheme == "s3" else "the credentials"
            raise InputError(f"{error}\nCheck {own} and the network") from None
        if not found:
            raise InputError(f"{self.bucket}: there is no such bucket. Check its name, or make it")
        _found.add(self.bucket)

    @property
    def _key(self) -> str:
        return "/".join([self.bucket.name, *self.parts])

    def _kind(self) -> str:
        return self._read(lambda system: system.get_file_info(self._key).type.name)

    def _list(self, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._key, allow_not_found=True, recursive=recursive)
        return self._read(lambda system: system.get_file_info(selector))

    def _read(self, request: Callable[[Any], Any]) -> Any:
        try:
            return self.bucket.ask("read", request)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None

    def _write(self, request: Callable[[Any], None], guarded: bool = True) -> None:
        def allowed(system: Any) -> None:
            for guard, folder in list(GUARDS.items()) if guarded else ():
                if f"{self}/".startswith(f"{folder}/"):
                    guard()
            request(system)

        self.bucket.ask("write", allowed)


AnyPath = Path | BucketPath
Named = str | os.PathLike[str] | BucketPath


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def as_path(name: Named) -> AnyPath:
    """Text from a user, of which no secret is repeated in a refusal. Nothing is contacted."""
    if isinstance(name, BucketPath):
        return name
    text = os.fspath(name)
    if re.match(r"(?i)(s3|gs):/[^/]", text):
        raise InputError(f"{text[:3]}/ lacks a slash. Write {text[:3]}//BUCKET/..., and as text")
    if not (url := _URL.match(text)):
        return Path(text).expanduser()
    scheme, (bucket, *parts) = url[1].lower(), url[2].strip().split("/")
    if scheme not in ("s3", "gs"):
        raise InputError(f"{url[1]}:// is not supported. Name a local folder, s3:// or gs://")
    if not _BUCKET.fullmatch(bucket) or "?" in url[2] or {".", ".."} & {*parts}:
        raise InputError(
            f"{scheme}://: write {scheme}://BUCKET/FOLDER, with no key, query or dots. "
            "Credentials and the endpoint come from the environment"
        )
    return BucketPath(Bucket(scheme, bucket), tuple(filter(None, parts)))


def reached(name: Named) -> AnyPath:
    """As `as_path`, once its bucket has answered."""
    path = as_path(name)
    if isinstance(path, BucketPath) and path is not name:
        path.reach()
    return path
