"""Clips on disk, as folders of frames or as video files, and a bounded cache of their frames."""

import re
from collections import OrderedDict
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from swm_ray.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg")
CACHE_BYTES = 128 * 2**20

_VIDEO_BLOCK = 32  # a seek costs many frames' decoding, and clips also play backward


class Clip(Protocol):
    name: str

    @property
    def length(self) -> int: ...

    def read(self, index: int, side: int) -> dict[int, NDArray]:
        """Frame `index` as uint8 [side, side, 3], with any others that came at little cost."""


class FrameCache:
    """Holds the frames that were used last, up to `capacity` bytes."""

    def __init__(self, side: int, capacity: int = CACHE_BYTES) -> None:
        self._side = side
        self._most = capacity // (side * side * 3)
        self._frames: OrderedDict[tuple[str, int], NDArray] = OrderedDict()

    def get(self, clip: Clip, index: int) -> NDArray:
        key = (clip.name, index)
        if key not in self._frames:
            for number, frame in clip.read(index, self._side).items():
                self._frames[clip.name, number] = frame
        self._frames.move_to_end(key)
        frame = self._frames[key]
        while len(self._frames) > self._most:
            self._frames.popitem(last=False)
        return frame


class FrameFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

    @property
    def length(self) -> int:
        return len(self._files)

    def read(self, index: int, side: int) -> dict[int, NDArray]:
        try:
            with Image.open(self._files[index]) as image:
                image.draft("RGB", (side, side))  # a JPEG decodes faster at a fraction of its size
                frame = image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"backgrounds: {self._files[index]} cannot be read: {error}. Replace or remove it"
            ) from None
        return {index: np.asarray(frame)}

    @cached_property
    def _files(self) -> list[Path]:
        return [path for path in _listing(self.path) if _is_frame(path)]


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

    @cached_property
    def length(self) -> int:
        import cv2

        frames = int(self._open().get(cv2.CAP_PROP_FRAME_COUNT))
        if frames < 1:
            raise self._unreadable()
        return frames

    def read(self, index: int, side: int) -> dict[int, NDArray]:
        import cv2

        first = index - index % _VIDEO_BLOCK
        video = self._open()
        video.set(cv2.CAP_PROP_POS_FRAMES, first)
        frames: list[NDArray] = []
        while len(frames) < _VIDEO_BLOCK and (decoded := video.read())[0]:
            small = cv2.resize(decoded[1], (side, side), interpolation=cv2.INTER_AREA)
            frames.append(cv2.cvtColor(small, cv2.COLOR_BGR2RGB))
        if not frames and first == 0:
            raise self._unreadable()
        # Some containers only estimate their length. The last real frame stands in for the rest.
        frames = frames or [self.read(first - 1, side)[first - 1]]
        return {first + k: frames[min(k, len(frames) - 1)] for k in range(_VIDEO_BLOCK)}

    def _open(self) -> Any:
        import cv2

        return cv2.VideoCapture(str(self.path))

    def _unreadable(self) -> InputError:
        return InputError(
            f"backgrounds: OpenCV finds no frames in {self.path}. "
            "Remove it, or convert it to a folder of images"
        )


def clips_in(folder: Path) -> list[Clip]:
    """The sub-folders that hold frames, and the video files, in the order of their names."""
    clips: list[Clip] = []
    for path in _listing(folder):
        if path.is_dir():
            if any(map(_is_frame, path.iterdir())):
                clips.append(FrameFolder(path))
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            clips.append(VideoFile(path))
    return clips


def _is_frame(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _listing(folder: Path) -> list[Path]:
    """Without hidden files, and with `2.png` before `10.png`."""

    def order(path: Path) -> tuple[str, str]:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name), path.name

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=order)
