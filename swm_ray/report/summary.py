"""A run's numbers in words."""

from collections.abc import Mapping

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.config.swm import SwmConfig

Lines = list[tuple[str, str]]


def summary(metrics: Mapping[str, float], config: RunConfig) -> Lines:
    """A label and a sentence for each part that has been measured."""
    return _swm(metrics, config) if isinstance(config, SwmConfig) else _dreamer(metrics, config)


def _dreamer(m: Mapping[str, float], config: DreamerConfig) -> Lines:
    lines = []
    if "eval/return_mean" in m:
        text = f"{m['eval/return_mean']:.4g}, the mean of {m['eval/episodes']:.0f} episodes"
        if "eval/return_std" in m:
            text += f" (standard deviation {m['eval/return_std']:.3g})"
        if "eval/human_normalised" in m:
            text += f"; human-normalised {m['eval/human_normalised']:.3f}"
        lines.append(("Return", text))
    counts = (m[f"train/{name}"] for name in ("agent_steps", "env_frames", "updates"))
    lines.append(
        ("Training", "{:,.0f} agent steps, {:,.0f} frames, {:,.0f} updates".format(*counts))
    )
    lines.append(("Model", f"held-out world-model loss {m['held_out/world_model_loss']:.4g}"))
    if not config.atc.enabled:
        lines.append(("ATC", "off"))
    elif m["held_out/atc_pairs"]:
        right, chance = m["held_out/atc_accuracy"], m["held_out/atc_chance"]
        text = f"picks {right:.1%} of held-out positives, where chance is {chance:.1%}"
        lines.append(("ATC", f"K = {config.atc.offset}; {text}"))
    else:
        lines.append(("ATC", f"no held-out episode outlasted K = {config.atc.offset}. Lower it"))
    if config.env.difficulty:
        clips = config.env.backgrounds or "generated clips, not DAVIS"
        lines.append(("Backdrop", f"{clips}; {config.env.difficulty}"))
    return lines


def _planner(config: SwmConfig) -> str:
    planner = config.planner
    senses = "pixels and proprioception" if config.dynamics.proprio else "pixels alone"
    search = f"{planner.name.upper()}, one plan"
    if planner.name == "mpc":
        search = f"MPC around {planner.mpc.inner.upper()}, at most {planner.plans} plans"
    return f"{search}, {planner.cost} cost, {senses}"


def _swm(m: Mapping[str, float], config: SwmConfig) -> Lines:
    lines = []
    if "plan/success_rate" in m:
        count = round(m["plan/episodes"])
        lines += [
            (
                "Success",
                f"{m['plan/success_rate']:.2f} ({round(m['plan/success_rate'] * count)} of {count} "
                f"tasks; 95% interval {m['plan/success_low']:.2f} to {m['plan/success_high']:.2f})",
            ),
            (
                "Random",
                f"{m['plan/random_success_rate']:.2f} on the same tasks; "
                f"{m['plan/solved_at_start']:.0f} draws were solved at the start and replaced",
            ),
            ("Planner", _planner(config)),
            (
                "One plan",
                f"{m['plan/seconds_per_plan']:.2f} s, {m['plan/token_ops']:.3g} token_ops, "
                f"{m['plan/flops'] / 1e9:,.1f} GFLOPs",
            ),
        ]
    if "sae/explained_variance" in m:
        text = f"explains {m['sae/explained_variance']:.2%} of held-out variance"
        lines.append(("SAE", f"{text}; {m['sae/dead_fraction']:.1%} of its units are dead"))
    if "dynamics/rollout_error" in m:
        text = f"held-out rollout error {m['dynamics/rollout_error']:.2f}"
        lines.append(("Dynamics", f"{text}, where predicting no change scores 1"))
    return lines
