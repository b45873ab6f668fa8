"""The feature atlas as the data that its script in the page reads."""

import base64
import io
import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from swm_ray.storage.finding import Finding
from swm_ray.swm.interpret.page.tables import DIRECTIONS

_MOST_DIRECTIONS = 4096  # of a kind, so that a large dictionary still gives a small page


class Atlas(NamedTuple):
    data: dict[str, Any]
    sprite: bytes  # a WebP of the frames, row by row


def atlas_of(finding: Finding) -> Atlas:
    frames = finding.arrays["frames"]
    across, side = math.ceil(math.sqrt(len(frames))), frames.shape[1]
    padded = np.pad(frames, ((0, across**2 - len(frames)), (0, 0), (0, 0), (0, 0)))
    sheet = (
        padded.reshape(across, across, side, side, 3).swapaxes(1, 2).reshape(across * side, -1, 3)
    )
    sprite = io.BytesIO()
    Image.fromarray(sheet).save(sprite, "WEBP", quality=85)
    kinds = [
        {
            "name": label,
            "total": finding.numbers[kind]["directions"],
            "units": _units(finding, kind),
        }
        for kind, label in DIRECTIONS.items()
        if kind in finding.numbers
    ]
    grid = math.isqrt(finding.arrays["dense/where"].shape[1])
    data = {"across": across, "grid": grid, "variables": finding.numbers["variables"]}
    latent = finding.numbers.get("latent", {}).get("follows", [])
    return Atlas(data | {"kinds": kinds, "latent": latent}, sprite.getvalue())


def _units(finding: Finding, kind: str) -> list[dict[str, Any]]:
    """Those that fire at all, and of very many the most frequent."""
    table = {
        key.partition("/")[2]: own
        for key, own in finding.arrays.items()
        if key.startswith(f"{kind}/")
    }
    order = np.argsort(-table["rate"], kind="stable")[:_MOST_DIRECTIONS]
    units = []
    for unit in order[table["rate"][order] > 0].tolist():
        where, fired = table["where"][unit].astype(float), table["frames"][unit] >= 0
        shades = np.rint(255 * where / (where.max() or 1)).astype(np.uint8)
        scores = (
            name
            for name in ("rate", "peak", "explained", "selectivity", "place", "follows")
            if name in table
        )
        units.append(
            {name: float(f"{table[name][unit]:.3g}") for name in scores}
            | {"unit": unit, "where": base64.b64encode(shades.tobytes()).decode()}
            | {name: table[name][unit][fired].tolist() for name in ("frames", "patches")}
        )
        if "read" in table:
            units[-1]["reads"] = [float(f"{share:.2g}") for share in table["read"][unit]]
    return units
