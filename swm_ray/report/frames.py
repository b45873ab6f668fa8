"""Frames as pictures that a browser shows."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

_CELL, _GAP, _MARGIN = 128, 4, 150
SHOWN_FRAMES = 10  # in a strip, at most


def as_picture(frame: NDArray[np.uint8], height: int) -> Image.Image:
    """The first three channels as colour, or else the first as grey. Pixels stay sharp."""
    picture = Image.fromarray(frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0])
    size = max(1, round(height * frame.shape[1] / frame.shape[0])), height
    sharp = height >= len(frame)
    return picture.convert("RGB").resize(size, Image.Resampling.NEAREST if sharp else None)


def evenly_spaced(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def strip(frames: Sequence[NDArray[np.uint8]]) -> bytes:
    """A WebP of frames side by side. Of very many, evenly spaced ones and both ends are shown."""
    shown = evenly_spaced(len(frames), SHOWN_FRAMES)
    size = as_picture(frames[0], _CELL).size
    sheet = Image.new("RGB", ((size[0] + _GAP) * len(shown) - _GAP, _CELL), "white")
    for column, index in enumerate(shown):
        picture = as_picture(frames[index], len(frames[index])).resize(size)
        sheet.paste(
            ImageOps.expand(ImageOps.crop(picture, 1), 1, "#8a939c"), (column * (size[0] + _GAP), 0)
        )
    file = io.BytesIO()
    sheet.save(file, "WEBP", quality=85)
    return file.getvalue()


def labelled_rows(rows: NDArray[np.uint8], labels: Sequence[str], divider: int) -> bytes:
    """A PNG of [rows, T, ...] frames. A line follows the first `divider` of each `imagined` row."""
    step = as_picture(rows[0, 0], _CELL).width + _GAP
    sheet = Image.new("RGB", (_MARGIN + step * rows.shape[1], (_CELL + _GAP) * len(rows)), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for number, (label, frames) in enumerate(zip(labels, rows, strict=True)):
        top = number * (_CELL + _GAP)
        pen.text((0, top + _CELL // 2), label, "black", font, anchor="lm")
        for column, frame in enumerate(frames):
            sheet.paste(as_picture(frame, _CELL), (_MARGIN + column * step, top))
        if label == "imagined" or number == len(rows) - 1:
            left = _MARGIN + divider * step - _GAP
            pen.rectangle((left - 1, top, left + _GAP, top + _CELL - 1), "#d9730d")
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
