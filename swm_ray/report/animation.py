"""An episode as an animation."""

import io
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_HEIGHT = 168
_GAP = 6
_MOST_FRAMES = 100
_FRAME_MS, _HOLD_MS = 60, 1200


def beside_goal(frames: Sequence[NDArray[np.uint8]], goal: NDArray[np.uint8]) -> bytes:
    """A looping WebP with the episode on the left and the goal image on the right."""
    width = max(1, round(_HEIGHT * goal.shape[1] / goal.shape[0]))
    backdrop = Image.new("RGB", (2 * width + _GAP, _HEIGHT), "white")
    backdrop.paste(Image.fromarray(goal).resize((width, _HEIGHT)), (width + _GAP, 0))
    stride = math.ceil(len(frames) / _MOST_FRAMES)
    pictures = []
    for frame in [*frames[:-1:stride], frames[-1]]:
        pictures.append(backdrop.copy())
        pictures[-1].paste(Image.fromarray(frame).resize((width, _HEIGHT)), (0, 0))
    durations = [_FRAME_MS] * (len(pictures) - 1) + [_HOLD_MS]
    file = io.BytesIO()
    pictures[0].save(
        file,
        "WEBP",
        save_all=True,
        append_images=pictures[1:],
        duration=durations,
        loop=0,
        quality=80,
    )
    return file.getvalue()
