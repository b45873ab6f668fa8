"""Checks and estimates that come before Ray or torch is loaded."""

import math
import shutil
from pathlib import Path

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.data.episodes import pack_frame
from swm_ray.envs.collectors import COLLECTORS
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import build_env, check_goal_env
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice
from swm_ray.runtime.backbone_source import architecture, find_weights, is_repository
from swm_ray.runtime.local import joins_cluster
from swm_ray.runtime.resources import Resources, this_machine

_USUAL_PATCH, _USUAL_WIDTH = 16, 768


def check_machine(config: RunConfig) -> None:
    """A cluster's size is known only once it is joined."""
    if not joins_cluster():
        Resources([this_machine()], config.runtime)


def check_env(config: RunConfig) -> None:
    if isinstance(config, SwmConfig):
        check_goal_env(config.env, config.dynamics.proprio)
        return
    with build_env(config.env) as env:
        layout = Layout.of(env.observation_space, env.action_space)
        layout.read(env.reset(seed=0)[0])
    side = min((layout.image_shape or (math.inf,))[:2])
    if config.atc.enabled and config.atc.shift >= side:
        raise InputError(
            f"atc.shift ({config.atc.shift}) must be less than the frame's side ({side})"
        )


def check_training(config: RunConfig, has_backbone: bool) -> None:
    check_env(config)
    if isinstance(config, DreamerConfig):
        return
    if (collector := config.data.collector) not in COLLECTORS:
        raise InputError(
            f"data.collector: '{collector}' is unknown. {suggest(collector, COLLECTORS)}"
        )
    architecture(config.backbone)
    if not (has_backbone or is_repository(config.backbone)):
        find_weights(config.backbone)
    flat, workers = config.flat(), config.runtime.train_workers or 1
    for key in ("sae.batch", "sae.view_batch", "dynamics.batch"):
        if flat[key] and flat[key] < workers:
            raise InputError(f"{key} ({flat[key]}) is less than runtime.train_workers ({workers})")


def expected_disk(config: RunConfig) -> dict[str, int]:
    """Bytes of each store, if no episode ends early and all frames compress like the first."""
    if isinstance(config, DreamerConfig):
        with build_env(config.env) as env:
            step = Layout.of(env.observation_space, env.action_space).read(env.reset(seed=0)[0])
        kept = min(config.train.steps, config.train.capacity)
        return {"replay": kept * sum(len(pack_frame(part)) for part in step.values())}
    found, data, sae = architecture(config.backbone), config.data, config.sae
    patches = (config.backbone.image_size // (found.patch or _USUAL_PATCH)) ** 2
    frame_tokens = 2 * patches * (found.width or _USUAL_WIDTH)
    frames = data.episodes * data.frames_per_episode
    with build_env(config.env) as env:
        frame = len(pack_frame(env.reset(seed=0)[0]["image"]))
    sizes = {"episodes": frames * frame, "features": frames * frame_tokens}
    if config.dynamics.sparse:
        limits = (frames * (1 - data.holdout), sae.view_frames, (sae.patches or 0) / patches)
        viewed = math.ceil(min(filter(None, limits))) if sae.contrastive_weight else 0
        sizes |= {"views": 2 * viewed * frame_tokens, "codes": 4 * frames * patches * sae.top_k}
    return sizes


def describe_disk(sizes: dict[str, int]) -> str:
    parts = ", ".join(f"{name} {_amount(size)}" for name, size in sizes.items())
    return f"{_amount(sum(sizes.values()))} ({parts}), plus weights and checkpoints"


def warn_if_disk_is_short(config: SwmConfig, cache: Path) -> None:
    """A warning alone, because the cache may already hold much of it."""
    free = shutil.disk_usage(next(p for p in (cache, *cache.parents) if p.exists())).free
    if sum((sizes := expected_disk(config)).values()) > free:
        notice(f"warning: {cache} has {_amount(free)} free. The run needs {describe_disk(sizes)}")


def _amount(size: float) -> str:
    for unit in ("KB", "MB", "GB"):
        size /= 1000
        if size < 999.5:
            return f"{size:.3g} {unit}"
    return f"{size / 1000:,.1f} TB"
