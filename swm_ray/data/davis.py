"""Download DAVIS 2017 (Pont-Tuset et al., 2017), whose clips are Distracting Control's skies."""

import os
import re
import zipfile
import zlib
from contextlib import ExitStack
from http.client import HTTPException
from pathlib import Path
from time import monotonic
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import urlopen

from swm_ray.errors import InputError, RunError
from swm_ray.log import notice
from swm_ray.storage.files import writing
from swm_ray.storage.leftovers import scratch_folder

URL = "https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip"
FRAMES = "DAVIS/JPEGImages/480p"

# The real archive is under 1 GB, with some 6,000 frames.
MAX_BYTES = 4 * 10**9
MAX_FRAME_BYTES = 20 * 10**6
MAX_FRAMES = 100_000

# Neither name can start with a dot or hold a separator, so no member can leave the folder.
_MEMBER = re.compile(rf"{FRAMES}/(\w[\w-]{{0,99}}/\w[\w-]{{0,99}}\.jpg)", re.ASCII)
_JPEG_START = b"\xff\xd8\xff"
_TIMEOUT_SECONDS = 60
_LINE_SECONDS = 5


class Fetched(NamedTuple):
    root: Path
    clips: int
    frames: int
    downloaded: bool


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swm_ray", "davis")


def fetch(out: Path, url: str) -> Fetched:
    """Puts the frames under `out / FRAMES`, all or none, unless frames are there already."""
    _check_url(url)
    root = Path(os.path.abspath(out.expanduser()))
    target = root / FRAMES
    missing = not _frames_in(target)
    if missing:
        with writing(root), ExitStack() as stack:
            scratch = _make_scratch(root, target, stack)
            _download(url, scratch / "archive.zip")
            _unpack(url, scratch / "archive.zip", scratch / "frames")
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                (scratch / "frames").rename(target)
            except OSError:
                if not _frames_in(target):  # otherwise another fetch finished first
                    raise
    frames = _frames_in(target)
    return Fetched(root, len({frame.parent for frame in frames}), len(frames), missing)


def _frames_in(folder: Path) -> list[Path]:
    return list(folder.glob("*/*.jpg"))


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        remote = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if remote or parts.scheme == "file":
            return
    except ValueError:
        pass
    raise InputError(f"--url: '{url}' is not a URL. Give an https://, http:// or file:// one")


def _make_scratch(root: Path, target: Path, stack: ExitStack) -> Path:
    """Beside the target, since a rename is atomic only within one file system."""
    try:
        if target.exists() and any(target.iterdir()):
            raise InputError(f"--out: {target} holds files but no frames. Empty it")
        return stack.enter_context(scratch_folder(root / "davis"))
    except OSError as error:
        raise InputError(
            f"--out: cannot write in {root}: {error.strerror}. Name another folder"
        ) from None


def _download(url: str, archive: Path) -> None:
    notice(f"Downloading {url}")
    done, printed = 0, monotonic()
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, archive.open("wb") as file:
            total = int(response.headers.get("Content-Length") or 0)
            while max(done, total) <= MAX_BYTES and (chunk := response.read(2**20)):
                done += file.write(chunk)
                if monotonic() - printed >= _LINE_SECONDS:
                    printed = monotonic()
                    notice(_progress(done, total))
    except (OSError, HTTPException, ValueError) as error:
        raise RunError(
            f"{url}: the download failed: {getattr(error, 'reason', None) or error}. "
            "Try again, or name a mirror with --url"
        ) from None
    if max(done, total) > MAX_BYTES:
        raise _not_davis(url, f"it is over {MAX_BYTES:,} bytes")
    if done < total:
        raise RunError(f"{url}: the download stopped at {done:,} of {total:,} bytes. Try again")
    notice(_progress(done, total))


def _progress(done: int, total: int) -> str:
    share = f"/{total / 1e6:.1f} MB ({done / total:.0%})" if total else " MB"
    return f"download  {done / 1e6:.1f}{share}"


def _unpack(url: str, archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = {
                match[1]: member
                for member in zipped.infolist()
                if (match := _MEMBER.fullmatch(member.filename))
            }
            _check_sizes(url, [member.file_size for member in members.values()])
            notice(f"unpack    {len(members)} frames")
            for name, member in members.items():
                with zipped.open(member) as file:
                    content = file.read(member.file_size + 1)  # bounded, whatever it inflates to
                if not content.startswith(_JPEG_START):
                    raise _not_davis(url, f"{member.filename} is no JPEG")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise RunError(
            f"{url}: the download is damaged or no zip archive ({error}). Try again, or check --url"
        ) from None


def _check_sizes(url: str, sizes: list[int]) -> None:
    if not sizes:
        raise _not_davis(url, f"it has no frames under {FRAMES}")
    if len(sizes) > MAX_FRAMES:
        raise _not_davis(url, f"it has over {MAX_FRAMES:,} frames")
    if max(sizes) > MAX_FRAME_BYTES:
        raise _not_davis(url, f"a frame is over {MAX_FRAME_BYTES:,} bytes")
    if sum(sizes) > MAX_BYTES:
        raise _not_davis(url, f"it unpacks to over {MAX_BYTES:,} bytes")


def _not_davis(url: str, cause: str) -> RunError:
    return RunError(f"{url}: is not DAVIS: {cause}. Give --url the 2017 TrainVal 480p archive")
