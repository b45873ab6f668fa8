"""Pictures of any layout and number type, as uint8 RGB."""

import io
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from swm_ray.errors import InputError

_CHANNELS = (1, 3, 4)
_SMALLEST = 8  # a side. Smaller matrices are poses and the like
_OVERSHOOT = 0.02  # of the range, which resampling may add
_DARKEST = 16  # a brightest value between 1 and this fits neither 0-1 nor 0-255
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")


class PixelRange(NamedTuple):
    black: float
    white: float
    clips: bool = False  # otherwise a value outside is an error


def is_picture(row: tuple[int, ...]) -> bool:
    if len(row) == 3:
        row = row[:2] if row[2] in _CHANNELS else row[1:] if row[0] in _CHANNELS else ()
    return len(row) == 2 and min(row) >= _SMALLEST


def is_encoded(start: bytes) -> bool:
    return start.startswith(_SIGNATURES)


def decode(content: bytes) -> NDArray[np.uint8]:
    """A JPEG or PNG file as a block of one frame."""
    with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as picture:
        if picture.mode.startswith(("I", "F")):
            raise InputError("its pictures have over 8 bits, as depth does. Choose another --image")
        ImageOps.exif_transpose(picture, in_place=True)
        return np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))[None]


def infer_scale(blocks: Iterable[NDArray]) -> PixelRange:
    """One scale serves a whole data set: judged frame by frame, a dark one would be brightened."""
    low, high = math.inf, -math.inf
    for block in blocks:
        if block.dtype.kind != "f":
            return PixelRange(0, 1 if block.dtype == np.bool_ else 255)
        low, high = min(low, float(block.min())), max(high, float(block.max()))
    for scale in (PixelRange(0, 1), PixelRange(-1, 1), PixelRange(0, 255)):
        if _fits(scale, low, high) and (scale.white == 1 or high >= _DARKEST):
            return scale
    raise InputError(
        f"its pixels run from {low:g} to {high:g}, which is not 0 to 1, -1 to 1 or 0 to 255. "
        "Give the values of black and white with --pixel-range"
    )


def as_rgb(frame: NDArray, scale: PixelRange, size: tuple[int, int] | None) -> NDArray[np.uint8]:
    if not is_picture(frame.shape):
        raise InputError(f"has shape {list(frame.shape)}, which is no picture. Write it again")
    if frame.ndim == 2:
        frame = frame[..., None]
    elif frame.shape[2] not in _CHANNELS:
        frame = frame.transpose(1, 2, 0)
    if frame.dtype != np.uint8 or scale[:2] != (0, 255):
        frame = _as_bytes(frame, scale)
    if frame.shape[2] == 4 and frame[..., 3].min() < 255:
        raise InputError(
            "has a fourth channel that is not an opaque alpha, so it may hold depth or stacked "
            "frames. Save the frames as RGB or grey"
        )
    frame = np.repeat(frame, 3, 2) if frame.shape[2] == 1 else np.ascontiguousarray(frame[..., :3])
    if size is None or frame.shape[:2] == size:
        return frame
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))


def _fits(scale: PixelRange, low: float, high: float) -> bool:
    slack = _OVERSHOOT * (scale.white - scale.black)
    return scale.black - slack <= low and high <= scale.white + slack


def _as_bytes(frame: NDArray, scale: PixelRange) -> NDArray[np.uint8]:
    low, high = float(frame.min()), float(frame.max())
    if not math.isfinite(high - low):
        raise InputError("has a pixel that is NaN or infinite. Repair or remove the episode")
    if not (scale.clips or _fits(scale, low, high)):
        raise InputError(
            f"has pixels from {low:g} to {high:g}, where {scale.black:g} to {scale.white:g} was "
            "expected. Give the values of black and white with --pixel-range"
        )
    scaled = (frame.astype(np.float32) - scale.black) * (255 / (scale.white - scale.black))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)
