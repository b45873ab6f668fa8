"""The settings that each analysis reads."""

from typing import Any

from swm_ray.config.methods import RunConfig

PLANNING = ("planner.", "eval.seed", "eval.goal_steps", "eval.success_", "analysis.pixels_alone")
SAMPLED = ("analysis.training_clips", "analysis.held_out_clips", "analysis.clip_steps")

_READS = {  # apart from its own section and the sample's settings
    "ssim": ("decoder.", "analysis.tasks", *PLANNING),
    "iou": ("planner.feedback",),
    "overlap": ("planner.feedback", "sae.top_k"),
    "atlas": ("analysis.probes.position", "decoder.image_size"),
    "interventions": ("decoder.", "analysis.tasks", *PLANNING),
    "shifts": ("analysis.tasks", *PLANNING),
    "ball": ("env.", "eval.seed", "analysis.steps"),
}


def settings_of(config: RunConfig, part: str) -> dict[str, Any]:
    return settings_under(config, f"analysis.{part}.", *SAMPLED, *_READS.get(part, ()))


def settings_under(config: RunConfig, *prefixes: str) -> dict[str, Any]:
    flat = config.flat() | {"eval.seed": config.eval_seed}
    return {key: value for key, value in flat.items() if key.startswith(prefixes)}
