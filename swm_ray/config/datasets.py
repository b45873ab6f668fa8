"""The settings that follow from an imported data set."""

import json
from typing import Any

from swm_ray.buckets.path import reached
from swm_ray.config.layers import Key, Layer
from swm_ray.config.section import plain_name
from swm_ray.errors import InputError


def dataset_layer(path: str, asked: object, holdout: float, simulated: bool) -> Layer:
    """All its episodes and frames, with at least one of the `asked` ones held out."""
    record = reached(path) / "dataset.json"
    try:
        header = json.loads(record.read_bytes())
        name, episodes = str(header["name"]), int(header["episodes"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"--data: {path} is not an imported data set. "
            "Make one with `swm-ray dataset import SRC --out DIR`, and name that DIR"
        ) from None
    values: dict[Key, Any] = {
        ("data", "episodes"): episodes,
        ("data", "frame_stride"): 1,
        ("data", "holdout"): max(holdout, 1 / max(asked if type(asked) is int else episodes, 2)),
    }
    if not simulated:
        values["env", "name"] = plain_name(name)
    return Layer(path, values)
