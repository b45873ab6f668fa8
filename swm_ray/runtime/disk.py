"""How much disk a run will need."""

import math
import shutil
from pathlib import Path

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.data.episodes import pack_frame
from swm_ray.data.files import nearest_existing
from swm_ray.log import notice
from swm_ray.runtime.backbone_source import architecture
from swm_ray.runtime.preflight import Sample

_USUAL_PATCH, _USUAL_WIDTH = 16, 768


def expected_disk(config: RunConfig, sample: Sample) -> dict[str, int]:
    """Bytes of each store, if no episode ends early and all frames compress like the first."""
    observation, frames, _ = sample
    if isinstance(config, DreamerConfig):
        return {"replay": frames * sum(len(pack_frame(part)) for part in observation.values())}
    found, data, sae = architecture(config.backbone), config.data, config.sae
    patches = (config.backbone.image_size // (found.patch or _USUAL_PATCH)) ** 2
    frame_tokens = 2 * patches * (found.width or _USUAL_WIDTH)
    frame = len(pack_frame(observation["image"]))
    sizes = {"episodes": frames * frame, "features": frames * frame_tokens}
    if config.dynamics.sparse:
        limits = (frames * (1 - data.holdout), sae.view_frames, (sae.patches or 0) / patches)
        viewed = math.ceil(min(filter(None, limits))) if sae.contrastive_weight else 0
        sizes |= {"views": 2 * viewed * frame_tokens, "codes": 4 * frames * patches * sae.top_k}
    return sizes


def describe_disk(sizes: dict[str, int]) -> str:
    parts = ", ".join(f"{name} {_amount(size)}" for name, size in sizes.items())
    return f"{_amount(sum(sizes.values()))} ({parts}), plus weights and checkpoints"


def warn_if_disk_is_short(sizes: dict[str, int], folder: Path) -> None:
    """A warning alone, because the cache may already hold much of it."""
    free = shutil.disk_usage(nearest_existing(folder)).free
    if sum(sizes.values()) > free:
        notice(f"warning: {folder} has {_amount(free)} free. The run needs {describe_disk(sizes)}")


def _amount(size: float) -> str:
    for unit in ("KB", "MB", "GB"):
        size /= 1000
        if size < 999.5:
            return f"{size:.3g} {unit}"
    return f"{size / 1000:,.1f} TB"
