"""Whether a planner clearly beats random actions, and if not, the likeliest cause."""

import math
from collections.abc import Mapping

from swm_ray.evaluation.statistics import wilson_interval
from swm_ray.swm.settings import SwmConfig

_CLEARLY_NEARER = 0.8  # of the distance or error that random actions leave
_FAR_NEARER = 0.25
_POOR_ROLLOUT = 0.6  # of the error of predicting no change
_MANY = 0.25  # of the attempts


def verdict(metrics: Mapping[str, float], config: SwmConfig) -> str | None:
    """A clear win lies outside chance, and solves many of the tasks that random actions fail."""
    if "plan/prediction_error" in metrics and (doubt := _doubt(metrics, config)):
        return doubt
    if "plan/success_rate" in metrics:
        random, tasks = metrics["plan/random_success_rate"], round(metrics["plan/episodes"])
        clear = metrics["plan/success_rate"] - random > _MANY * (1 - random)
        if (
            clear
            and metrics["plan/success_low"] <= wilson_interval(round(random * tasks), tasks)[1]
        ):
            return "These tasks are too few to tell the planner from chance. Raise eval.episodes"
    else:
        name = "final_distance" if config.env.entry_point else "action_error"
        clear = metrics[f"plan/{name}"] < _CLEARLY_NEARER * metrics[f"plan/random_{name}"]
    if clear:
        return None
    return f"The planner does not clearly beat random actions. {_cause(metrics, config)}"


def _doubt(metrics: Mapping[str, float], config: SwmConfig) -> str | None:
    """About a model that has only recordings to be judged by."""
    if metrics["plan/prediction_error"] > _CLEARLY_NEARER:
        return f"The model does not clearly beat predicting no change. {_cause(metrics, config)}"
    if metrics["plan/recorded_beats_shuffled_low"] > 0.5:
        return None
    if metrics["plan/recorded_beats_shuffled"] > 1 - _MANY:
        return "These clips are too few to tell whether actions matter. Raise eval.episodes"
    return (
        "The model predicts about as well under shuffled actions, so it cannot plan. Record more "
        "varied actions, and check that they line up with the frames"
    )


def _cause(metrics: Mapping[str, float], config: SwmConfig) -> str:
    planner, dynamics = config.planner, config.dynamics
    if config.preset == "smoke":
        return "The smoke preset learns nothing useful. Use --preset cpu"
    if metrics.get("plan/random_success_rate", 0) > 1 - _MANY:
        return "They solve most tasks. Tighten the success rule, or raise eval.goal_steps"
    if metrics.get("plan/cut_short", 0) > _MANY * metrics["plan/episodes"]:
        return "Many attempts end because their episode does. Lower eval.goal_steps"
    away = metrics.get("plan/goal_steps", 0)
    if config.env.entry_point and (steps := sum(config.schedule)) < away:
        more = "eval.budget" if planner.name == "mpc" else "planner.horizon"
        return f"An attempt has {steps} steps, and goals lie {away:.0f} away. Raise {more}"
    left = metrics.get("plan/final_distance", math.inf)
    if left < _FAR_NEARER * metrics.get("plan/random_final_distance", 0):
        return (
            "It ends far nearer than they do, so the success rule may be too tight, or read a "
            "speed. Raise eval.success_distance, or choose eval.state_entries"
        )
    if metrics["dynamics/rollout_error"] > _POOR_ROLLOUT:
        if dynamics.history == 1:
            return "The model predicts poorly, and one frame shows no speed. Try dynamics.history=2"
        if dynamics.frameskip > 1 and config.compact:
            return "The model predicts poorly. Lower dynamics.frameskip and data.frame_stride"
        return "The model predicts poorly. Raise data.episodes and dynamics.steps"
    # The compact latent's distance leads to goals that lie twice as far as the search looks.
    reach = planner.horizon * dynamics.frameskip * (2 if config.compact else 1)
    if away > reach and not planner.takes_subgoals:
        more = "Train with planner.subgoals=true" if config.compact else "Raise planner.horizon"
        return f"Goals lie beyond its horizon. {more}, or lower eval.goal_steps"
    if config.env.entry_point and not (planner.name == "mpc" and planner.mpc.on_time):
        return (
            "The model predicts well, so the likely cause is when it replans. Try planner.name=mpc "
            "planner.mpc.execute=1 planner.mpc.on_time=true eval.budget=50"
        )
    if not config.compact:
        return "The codes may not place things finely enough. Try dynamics.model=compact"
    if config.backbone.layer is None and ":" not in config.backbone.name:
        return "The backbone's last block blurs where things are. Try backbone.layer=3"
    if not config.proposes:
        return "A search from nothing may miss the way. Try planner.proposal=learned"
    coarse = "If things jump, lower dynamics.frameskip and data.frame_stride. "
    return (
        "The model predicts its latent well, so that likely misplaces things. See imagination.png. "
        + coarse * (dynamics.frameskip > 1)
        + "If they are small, raise backbone.image_size. If a frame draws the last action, "
        "turn that off"
    )
