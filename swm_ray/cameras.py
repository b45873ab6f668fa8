"""Several cameras as one frame: side by side in their order, and padded below with black.

So stores, animations and contact sheets handle any number of cameras as they do one.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError, suggest

MOST_CAMERAS = 8


class Camera(NamedTuple):
    name: str
    height: int
    width: int


Cameras = tuple[Camera, ...]  # empty for the one camera of a plain frame


def as_cameras(stored: Iterable[Sequence[Any]]) -> Cameras:
    return tuple(Camera(*one) for one in stored)


def camera_names(key: str, text: str | None) -> list[str]:
    """From `front,wrist`. `key` names the setting or flag in a refusal."""
    names = [name.strip() for name in text.split(",")] if text else []
    if not all(names) or len(set(names)) < len(names) or len(names) > MOST_CAMERAS:
        raise InputError(f"{key}: '{text}' needs up to {MOST_CAMERAS} different names, as a,b")
    return names


def cameras_of(views: Mapping[str, NDArray]) -> Cameras:
    return as_cameras((name, *view.shape[:2]) for name, view in views.items() if len(views) > 1)


def described(cameras: Cameras, shape: Sequence[int]) -> str:
    sizes = [f"{height}x{width} ({name})" for name, height, width in cameras]
    return " and ".join(sizes) or (f"{shape[0]}x{shape[1]}" if shape[0] else "no pixels")


def joined_shape(cameras: Cameras) -> tuple[int, int]:
    return max(camera.height for camera in cameras), sum(camera.width for camera in cameras)


def one_frame(views: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    if len(views) == 1:
        return views[0]
    height = max(map(len, views))
    return np.hstack([np.pad(view, [(0, height - len(view)), (0, 0), (0, 0)]) for view in views])


def separate_views(frames: Any, cameras: Cameras) -> list[Any]:
    """Each camera's part of an array or a tensor [..., height, width, 3]."""
    rights = accumulate(camera.width for camera in cameras)
    return [
        frames[..., :height, right - width : right, :]
        for (_, height, width), right in zip(cameras, rights, strict=True)
    ] or [frames]


def same_camera(one: str, other: str) -> bool:
    """A name may be the end of a longer one, as `wrist` is of `observation.images.wrist`."""
    short, long = sorted((f".{name}".replace("/", ".") for name in (one, other)), key=len)
    return long.endswith(short)


def places_of(key: str, names: Sequence[str], cameras: Cameras) -> list[int]:
    """Where each named camera stands."""
    known, places = [camera.name for camera in cameras], []
    for name in names:
        found = [n for n, one in enumerate(known) if one == name]
        found = found or [n for n, one in enumerate(known) if same_camera(one, name)]
        if len(found) != 1:
            raise InputError(f"{key} has no one camera '{name}'. {suggest(name, known)}")
        places += found
    return places


def resized(frame: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    if frame.shape[:2] == size:
        return frame
    import cv2

    shrinks = frame.shape[0] * frame.shape[1] > size[0] * size[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_NEAREST_EXACT
    return np.atleast_3d(cv2.resize(frame, size[::-1], interpolation=method))
