"""The analyses of `swm-ray analyse` as functions. They need no Ray, and change no run folder."""

from swm_ray.dreamer.ball.api import ball
from swm_ray.swm.interpret.api import (
    atlas,
    drop_unmoved,
    interventions,
    iou,
    overlap,
    probes,
    shifts,
    ssim,
    study,
)

__all__ = [
    "atlas",
    "ball",
    "drop_unmoved",
    "interventions",
    "iou",
    "overlap",
    "probes",
    "shifts",
    "ssim",
    "study",
]
