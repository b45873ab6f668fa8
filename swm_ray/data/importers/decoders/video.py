"""Video files, decoded a frame at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from swm_ray.data.importers.decoders.display import Display
from swm_ray.errors import InputError

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
# Containers differ on whether the last frame's own time, and a sound track's lead-in, count.
_SLACK_FRAMES, _SLACK_SECONDS = 1.5, 0.05


class FrameTimes(NamedTuple):
    seconds: NDArray[np.float64]  # at which each frame is shown, in order
    rate: float


def count_frames(path: Path) -> int:
    return len(read_timing(path).seconds)


def read_timing(path: Path) -> FrameTimes:
    """Decodes nothing, and refuses a file that holds less than its header promises."""
    with _opened(path) as container:
        video = container.streams.video[0]
        shown: list[float] = []
        stored, end = 0, 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise _damaged(path, f"it breaks off after {len(shown)} frames")
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == video.index and packet.size:
                stored += 1
                if not packet.is_discard:
                    shown.append(float((packet.pts or 0) * (packet.time_base or 0)))
        promised = (container.duration or 0) / av.time_base
        # An edit list hides frames at a clip's end, so a low count alone proves nothing.
        if stored < video.frames and end < promised - 0.5 * promised / video.frames:
            raise _damaged(path, f"it holds {stored} of its {video.frames} frames")
        slack = max(_SLACK_SECONDS, _SLACK_FRAMES / float(video.average_rate or 1))
        if not video.frames and end < promised - slack:
            raise _damaged(path, f"it holds {end:.2f} of its {promised:.2f} seconds")
        return FrameTimes(np.sort(shown), float(video.guessed_rate or 0))


def read_frames(path: Path, square_pixels: bool = False) -> Iterator[NDArray]:
    """Blocks of one RGB frame."""
    with _opened(path) as container:
        aspect = container.streams.video[0].sample_aspect_ratio if square_pixels else None
        yield from _decode(path, container, -math.inf, math.inf, aspect)


class Reel:
    """A video of many episodes. It stays open, as opening reads the index of all its frames."""

    def __init__(self, path: Path) -> None:
        self.timing = read_timing(path)
        self.path, self._container = path, _open(path)

    def between(self, start: float, stop: float) -> Iterator[NDArray]:
        """Blocks of one RGB frame, by the second at which each is shown."""
        video = self._container.streams.video[0]
        with _reading(self.path):
            self._container.seek(int(max(0, start) / (video.time_base or 1)), stream=video)
            yield from _decode(self.path, self._container, start, stop)

    def close(self) -> None:
        self._container.close()


def _decode(
    path: Path, container: InputContainer, start: float, stop: float, aspect: Fraction | None = None
) -> Iterator[NDArray]:
    display = Display(aspect)
    for frame in container.decode(video=0):
        if frame.time is not None and frame.time < start:
            continue
        if frame.time is not None and frame.time >= stop:
            return
        if frame.is_corrupt:
            raise _damaged(path, "a frame does not decode")
        yield display.show(frame)[None]


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with _open(path) as container, _reading(path):
        yield container


def _open(path: Path) -> InputContainer:
    if not path.is_file():
        raise InputError(f"its video {path} is missing. Copy it again")
    with _reading(path):
        container = av.open(str(path.absolute()), container_options=_CONTAINERS)
    if not container.streams.video:
        container.close()
        raise _damaged(path, "it holds no pictures")
    # Otherwise a decoder paints over damage.
    container.streams.video[0].codec_context.options = {"err_detect": "explode"}
    return container


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise _damaged(path, str(error.strerror)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"the video {path.name} is truncated or damaged: {cause}. "
        "Copy it again, or remove the episode"
    )
