"""Video files, decoded a frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from swm_ray.errors import InputError

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
_SLACK_SECONDS = 0.25  # containers differ on whether the last frame's own time counts


def count_frames(path: Path) -> int:
    """Counts without decoding, and refuses a file that holds less than its header promises."""
    with _opened(path) as container:
        video = container.streams.video[0]
        stored = shown = 0
        end = 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise _damaged(path, f"it breaks off after {shown} frames")
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == video.index and packet.size:
                stored, shown = stored + 1, shown + (not packet.is_discard)
        promised = (container.duration or 0) / av.time_base
        # An edit list hides frames at a clip's end, so a low count alone proves nothing.
        if stored < video.frames and end < promised - 0.5 * promised / video.frames:
            raise _damaged(path, f"it holds {stored} of its {video.frames} frames")
        if not video.frames and end < promised - _SLACK_SECONDS:
            raise _damaged(path, f"it holds {end:.2f} of its {promised:.2f} seconds")
        return shown


def read_frames(path: Path, seconds: tuple[float, float] | None = None) -> Iterator[NDArray]:
    """Blocks of one RGB frame: all of them, or those shown between two times."""
    with _opened(path) as container:
        video = container.streams.video[0]
        video.codec_context.options = {"err_detect": "explode"}  # or damage is painted over
        if seconds and seconds[0] > 0 and video.time_base:
            container.seek(int(seconds[0] / video.time_base), stream=video)
        converter = VideoReformatter()
        for frame in container.decode(video):
            if seconds and frame.time < seconds[0]:
                continue
            if seconds and frame.time >= seconds[1]:
                return
            if frame.is_corrupt:
                raise _damaged(path, "a frame does not decode")
            rgb = converter.reformat(frame, format="rgb24").to_ndarray()
            yield np.rot90(rgb, round(frame.rotation / 90))[None]


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise InputError(f"its video {path} is missing. Copy it again")
    try:
        with av.open(str(path.absolute()), container_options=_CONTAINERS) as container:
            if not container.streams.video:
                raise _damaged(path, "it holds no pictures")
            yield container
    except av.FFmpegError as error:
        raise _damaged(path, str(error.strerror)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"the video {path.name} is truncated or damaged: {cause}. "
        "Copy it again, or remove the episode"
    )
