"""Frames as pictures that a browser shows."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_CELL, _GAP, _MARGIN = 128, 4, 150


def as_picture(frame: NDArray[np.uint8], height: int) -> Image.Image:
    """The first three channels as colour, or else the first as grey. Pixels stay sharp."""
    picture = Image.fromarray(frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0])
    size = max(1, round(height * frame.shape[1] / frame.shape[0])), height
    sharp = height >= len(frame)
    return picture.convert("RGB").resize(size, Image.Resampling.NEAREST if sharp else None)


def labelled_rows(rows: NDArray[np.uint8], labels: Sequence[str], divider: int) -> bytes:
    """A PNG of [rows, T, ...] frames. A line in the last row follows its first `divider` frames."""
    step = as_picture(rows[0, 0], _CELL).width + _GAP
    sheet = Image.new("RGB", (_MARGIN + step * rows.shape[1], (_CELL + _GAP) * len(rows)), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for number, (label, frames) in enumerate(zip(labels, rows, strict=True)):
        top = number * (_CELL + _GAP)
        pen.text((0, top + _CELL // 2), label, "black", font, anchor="lm")
        for column, frame in enumerate(frames):
            sheet.paste(as_picture(frame, _CELL), (_MARGIN + column * step, top))
    left = _MARGIN + divider * step - _GAP
    pen.rectangle((left - 1, top, left + _GAP, top + _CELL - 1), "#d9730d")
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
