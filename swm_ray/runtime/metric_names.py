"""The metrics that a run will end with, known before it starts."""

import re
from collections.abc import Iterator

from swm_ray.config.methods import RunConfig
from swm_ray.config.specs import Ranking
from swm_ray.envs.atari100k import GAMES
from swm_ray.envs.checks import ANY_GROUP
from swm_ray.errors import InputError, suggest
from swm_ray.runtime.preflight import Sample

_DREAMER = (
    "eval/return_mean",
    "eval/length_mean",
    "held_out/world_model_loss",
    "held_out/reward_loss",
    "held_out/kl_loss",
)
_SWM = (
    "dynamics/loss",
    "dynamics/rollout_error",
    "plan/seconds_per_plan",
    "plan/token_ops",
    "plan/flops",
    "plan/model_steps",
)
_ANALYSED = {
    "probes": [f"{label}/{{}}/value" for label in ("goal", "action", "region")],
    "iou": [f"{kind}/{{}}/value" for kind in ("grad_cam", "mt_cam", "dynamics")],
    "ssim": [f"{score}/rollout/{{}}/value" for score in ("ssim", "psnr")],
    "atlas": ["{}/selectivity/mean", "{}/selectivity/best"],
    "ball": ["probe/gain_over/erased/value", "reconstructed/recovered/value"],
}
_SAE = ("explained_variance", "explained_variance_within_patch", "dead_fraction", "active_units")


def usual_metric(config: RunConfig, sample: Sample) -> Ranking:
    if config.method == "dreamer":
        return Ranking("eval/return_mean", "max")
    if not config.env.entry_point:
        return Ranking("plan/action_error", "min")
    if "plan/success_rate" in sample.metrics:
        return Ranking("plan/success_rate", "max")
    return Ranking("plan/final_distance", "min")


def _analysed(config: RunConfig) -> Iterator[str]:
    space = "sparse" if config.method == "swm" and config.dynamics.sparse else "dense"
    for part in config.analysis.after_training:
        yield from (f"{part}/{name.format(space)}" for name in _ANALYSED.get(part, ()))


def check_metric(config: RunConfig, sample: Sample, name: str) -> None:
    known = {*sample.metrics, *_analysed(config)}
    if config.method == "dreamer":
        known |= {*_DREAMER, *(["held_out/atc_accuracy"] if config.atc.enabled else [])}
        if config.env.name.removeprefix("atari/") in GAMES:
            known.add("eval/human_normalised")
    else:
        known |= {*_SWM, *(f"sae/{part}" for part in _SAE if config.dynamics.sparse)}
        if config.planner.cost == "route" and config.eval.terminal_baseline:
            known |= {"/terminal_".join(own.rsplit("/", 1)) for own in sample.metrics}
    if not known & {name, re.sub("^plan/[^/]+/", f"plan/{ANY_GROUP}/", name)}:
        raise InputError(f"metric: '{name}' is not one that can rank it. {suggest(name, known)}")
