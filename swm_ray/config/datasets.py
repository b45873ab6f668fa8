"""The settings that follow from imported data sets."""

import json
from collections.abc import Sequence
from typing import Any

from swm_ray.buckets.path import reached
from swm_ray.config.layers import Key, Layer
from swm_ray.config.section import plain_name
from swm_ray.errors import InputError


def dataset_layer(
    paths: Sequence[str], asked: object, holdout: float, simulated: bool, has_camera: bool
) -> Layer:
    """All their episodes, frames and cameras, with at least one of the `asked` ones held out."""
    names, counts, cameras = zip(*map(_header, paths), strict=True)
    episodes = sum(counts)
    values: dict[Key, Any] = {
        ("data", "episodes"): episodes,
        ("data", "frame_stride"): 1,
        ("data", "holdout"): max(holdout, 1 / max(asked if type(asked) is int else episodes, 2)),
    }
    if not simulated:
        values["env", "name"] = plain_name("+".join(names))
    elif cameras[0] and not has_camera:
        values["env", "camera"] = cameras[0]
    return Layer(", ".join(paths), values)


def _header(path: str) -> tuple[str, int, str]:
    try:
        record = json.loads((reached(path) / "dataset.json").read_bytes())
        cameras = ",".join(name for name, *_ in record.get("cameras", ()))
        return str(record["name"]), int(record["episodes"]), cameras
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"--data: {path} is not an imported data set. "
            "Make one with `swm-ray dataset import SRC --out DIR`, and name that DIR"
        ) from None
