"""A data set at a glance: a row an episode, from its first frame to its last."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngInfo

from swm_ray.buckets.path import AnyPath
from swm_ray.data.dataset import Dataset
from swm_ray.data.inspection import Inspection, shard_alone
from swm_ray.report.frames import as_picture, evenly_spaced

_ROWS, _FAULTY_ROWS, _COLUMNS = 8, 4, 8
_CELL, _WIDEST, _GAP, _CAPTION, _MARGIN = 112, 224, 6, 20, 130
_TITLE = "swm_ray contact sheet"


def is_contact_sheet(path: AnyPath) -> bool:
    try:
        with path.open("rb") as file, Image.open(file, formats=("PNG",)) as picture:
            return picture.info.get("Title") == _TITLE
    except OSError:
        return False


def contact_sheet(dataset: Dataset, found: Inspection) -> bytes:
    """A PNG of evenly spaced episodes, and of the first one with each kind of fault."""
    readable = list(found.lengths)
    examples = [fault.episodes[0] for fault in found.faults if fault.episodes]
    faulty = [episode for episode in examples if episode in found.lengths][:_FAULTY_ROWS]
    episodes = sorted({*(readable[n] for n in evenly_spaced(len(readable), _ROWS)), *faulty})
    rows, columns = dataset.frame_shape[:2]
    height = max(1, min(_CELL, _WIDEST * rows // columns))
    across = max(round(height * columns / rows), 32) + _GAP
    down = max(height, _CELL // 2) + _CAPTION + _GAP
    size = _MARGIN + across * min(_COLUMNS, dataset.longest), _GAP + down * len(episodes)
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for row, episode in enumerate(episodes):
        top, length = _GAP + row * down, found.lengths[episode]
        pen.text((_GAP, top), f"episode {episode}\n{length} frames", "black", font)
        kinds = [
            fault.kind.replace("_", " ") for fault in found.faults if episode in fault.episodes
        ]
        pen.text((_GAP, top + 2 * _CAPTION), "\n".join(kinds), "#b3261e", font)
        store, number = shard_alone(dataset, episode)
        steps = evenly_spaced(length, _COLUMNS)
        if (blank := found.blank_steps.get(episode)) is not None:
            steps[int(np.abs(np.subtract(steps, blank)).argmin())] = blank
        for column, step in enumerate(steps):
            left = _MARGIN + column * across
            frame = next(store.excerpt(number, slice(step, step + 1)).frames)
            sheet.paste(ImageOps.expand(as_picture(frame, height), 1, "grey"), (left, top))
            pen.text((left, top + height + 2), str(step), "#555555", font)
    file, notes = io.BytesIO(), PngInfo()
    notes.add_text("Title", _TITLE)
    sheet.save(file, "PNG", pnginfo=notes)
    return file.getvalue()
