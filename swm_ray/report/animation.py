"""An episode as an animation."""

import io
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from swm_ray.report.frames import as_picture

_HEIGHT = 192
_GAP = 6
_MOST_FRAMES = 150
_FRAME_MS, _SHORTEST_MS, _HOLD_MS = 60, 2000, 1200


def animate(frames: Sequence[NDArray[np.uint8]], goal: NDArray[np.uint8] | None = None) -> bytes:
    """A looping WebP, with the goal image on the right if there is one."""
    stride = math.ceil(len(frames) / _MOST_FRAMES)
    pictures = [as_picture(frame, _HEIGHT) for frame in [*frames[:-1:stride], frames[-1]]]
    if goal is not None:
        width = pictures[0].width
        backdrop = Image.new("RGB", (2 * width + _GAP, _HEIGHT), "white")
        backdrop.paste(as_picture(goal, _HEIGHT), (width + _GAP, 0))
        for index, picture in enumerate(pictures):
            pictures[index] = backdrop.copy()
            pictures[index].paste(picture)
    durations = [max(_FRAME_MS, _SHORTEST_MS // len(pictures))] * (len(pictures) - 1) + [_HOLD_MS]
    file = io.BytesIO()
    first, *rest = pictures
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=durations, quality=80)
    return file.getvalue()
