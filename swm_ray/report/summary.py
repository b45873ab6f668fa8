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
    search = f"{planner.search.upper()}, one plan"
    if planner.name == "mpc" and config.env.entry_point:
        search = f"MPC around {planner.mpc.inner.upper()}, at most {planner.plans} plans"
    return f"{search}, {planner.cost} cost, {senses}"


def _swm(m: Mapping[str, float], config: SwmConfig) -> Lines:
    lines = []
    if "plan/episodes" in m:
        lines += _tasks(m) if config.env.entry_point else _recovery(m)
        effort = (
            f"{m['plan/seconds_per_plan']:.2f} s, {m['plan/token_ops']:.3g} token_ops, "
            f"{m['plan/flops'] / 1e9:,.1f} GFLOPs"
        )
        lines += [("Planner", _planner(config)), ("One plan", effort)]
    if events := {name[5:]: share for name, share in m.items() if name.startswith("data/")}:
        shares = ", ".join(f"{name} {share:.1%}" for name, share in events.items())
        lines.append(("Data", f"share of the steps: {shares}"))
    if "sae/explained_variance" in m:
        text = f"explains {m['sae/explained_variance']:.2%} of held-out variance"
        lines.append(("SAE", f"{text}; {m['sae/dead_fraction']:.1%} of its units are dead"))
    if "dynamics/rollout_error" in m:
        text = f"held-out rollout error {m['dynamics/rollout_error']:.2f}"
        lines.append(("Dynamics", f"{text}, where predicting no change scores 1"))
    return lines


def _tasks(m: Mapping[str, float]) -> Lines:
    redrawn = f"{m['plan/solved_at_start']:.0f} draws were solved at the start and replaced"
    lines = [("Success", f"has no rule here. Distances are over {m['plan/episodes']:.0f} tasks")]
    if "plan/success_rate" in m:
        lines = [
            ("Success", _success(m, "plan")),
            ("Random", f"{m['plan/random_success_rate']:.2f} on the same tasks; {redrawn}"),
        ]
    if "plan/terminal_success_rate" in m:
        text = f"{_success(m, 'plan', 'terminal_')} with the terminal cost in place of the route"
        lines.insert(1, ("Terminal", text))
    if m["plan/cut_short"]:
        text = f"{m['plan/cut_short']:.0f} attempts ended unsolved because their episode did"
        lines.append(("Cut short", text))
    if "plan/goal_steps" in m:
        lines.append(("Goals", f"a mean of {m['plan/goal_steps']:.3g} held-out steps away"))
    lines.append(("Distance", _distances(m, "plan")))
    for name in m:
        folder, _, last = name.rpartition("/")
        if last == "episodes" and folder.startswith("plan/"):
            judged = f"{folder}/success_rate" in m
            tally = _success(m, folder) if judged else f"{m[name]:.0f} tasks"
            lines.append((f"  {folder[5:]}", f"{tally}; distance {_distances(m, folder)}"))
    return lines


def _success(m: Mapping[str, float], folder: str, who: str = "") -> str:
    rate, low, high = (m[f"{folder}/{who}success_{name}"] for name in ("rate", "low", "high"))
    count = m[f"{folder}/episodes"]
    interval = f"95% interval {low:.2f} to {high:.2f}"
    return f"{rate:.2f} ({rate * count:.0f} of {count:.0f} tasks; {interval})"


def _distances(m: Mapping[str, float], folder: str) -> str:
    text = f"{m[f'{folder}/start_distance']:.3g} at the start, {m[f'{folder}/final_distance']:.3g}"
    text += f" at the end; random actions {m[f'{folder}/random_final_distance']:.3g}"
    if (idle := m.get(f"{folder}/idle_final_distance")) is not None:
        text += f", no action {idle:.3g}"
    rival = m.get(f"{folder}/terminal_final_distance")
    return text if rival is None else f"{text}; {rival:.3g} under the terminal cost"


def _recovery(m: Mapping[str, float]) -> Lines:
    parts = (
        ("Actions", "action_error", f"error over {m['plan/episodes']:.0f} held-out windows"),
        ("Net", "net_action_error", "error of their mean over the horizon"),
        ("Accuracy", "action_accuracy", "of the steps have the recorded action"),
    )
    return [
        (
            label,
            f"{m[f'plan/{name}']:.2f} {meaning}; the average action "
            f"{m[f'plan/average_{name}']:.2f}, random ones {m[f'plan/random_{name}']:.2f}",
        )
        for label, name, meaning in parts
        if f"plan/{name}" in m
    ]
