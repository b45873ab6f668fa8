"""A run's numbers in words."""

from collections.abc import Mapping

from swm_ray.engine.method import Lines
from swm_ray.log import counted
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.verdict import verdict


def _planner(config: SwmConfig) -> str:
    planner = config.planner
    senses = "pixels and proprioception" if config.dynamics.proprio else "pixels alone"
    name = planner.search if ":" in planner.search else planner.search.upper()
    search = f"{name}, one plan"
    if planner.name == "mpc" and config.env.entry_point:
        search = f"MPC around {name}, at most {len(config.schedule)} plans"
    if planner.proposal != "none":
        search += f", {planner.proposal} proposal"
    if config.env.entry_point:
        search += ", subgoals" * planner.takes_subgoals
        search += f", {sum(config.schedule)} steps"
    return f"{search}, {planner.cost} cost, {senses}"


def summary(metrics: Mapping[str, float], config: SwmConfig) -> Lines:
    lines = []
    if "plan/episodes" in metrics:
        lines += [("Verdict", said)] if (said := verdict(metrics, config)) else []
        lines += (
            _tasks(metrics)
            if config.env.entry_point
            else [*_predictions(metrics), *_recovery(metrics)]
        )
        effort = (
            f"{metrics['plan/seconds_per_plan']:.2f} s, {metrics['plan/flops'] / 1e9:,.1f} GFLOPs; "
            f"in the paper's measure of compute, {metrics['plan/token_ops']:.3g} token_ops"
        )
        lines += [("Planner", _planner(config)), ("One plan", effort)]
    if events := {name[5:]: share for name, share in metrics.items() if name.startswith("data/")}:
        shares = ", ".join(f"{name} in {share:.1%}" for name, share in events.items())
        lines.append(("Data", f"the environment reported {shares} of the collected steps"))
    if "sae/explained_variance" in metrics:
        text = f"explains {metrics['sae/explained_variance']:.2%} of held-out variance"
        lines.append(("SAE", f"{text}; {metrics['sae/dead_fraction']:.1%} of its units are dead"))
    if "dynamics/rollout_error" in metrics:
        text = f"held-out error of a short rollout {metrics['dynamics/rollout_error']:.2g}"
        lines.append(("Dynamics", f"{text}, where predicting no change scores 1"))
    for name, error in metrics.items():
        if name != (own := name.removeprefix("dynamics/rollout_error_on_")):
            lines.append((f"  {own}", f"{error:.2g} on that data set"))
    return lines


def _tasks(metrics: Mapping[str, float]) -> Lines:
    lines = [
        ("Success", f"has no rule here. Distances are over {metrics['plan/episodes']:.0f} tasks")
    ]
    if "plan/success_rate" in metrics:
        lines = [
            ("Success", _success(metrics, "plan")),
            ("Random", f"{metrics['plan/random_success_rate']:.2f} on the same tasks"),
        ]
    if "plan/terminal_success_rate" in metrics:
        text = (
            f"{_success(metrics, 'plan', 'terminal_')} with the terminal cost in place of the route"
        )
        lines.insert(1, ("Terminal", text))
    if (passed := metrics.get("plan/success_rate_any_step")) is not None:
        random = metrics["plan/random_success_rate_any_step"]
        text = f"{passed:.2f} of the attempts were at the goal at some moment"
        lines.append(("Any step", f"{text}; random actions {random:.2f}"))
    if replaced := metrics["plan/solved_at_start"]:
        text = f"{counted(int(replaced), 'task')} that began at the goal, by drawing again"
        lines.append(("Replaced", text))
    if metrics["plan/cut_short"]:
        text = f"{metrics['plan/cut_short']:.0f} attempts ended unsolved because their episode did"
        lines.append(("Cut short", text))
    if "plan/goal_steps" in metrics:
        away = f"on average {metrics['plan/goal_steps']:.3g} steps after the start"
        lines.append(("Goals", f"from held-out episodes, {away}"))
    lines.append(("Distance", _distances(metrics, "plan")))
    for name in metrics:
        folder, _, last = name.rpartition("/")
        if last == "episodes" and folder.startswith("plan/"):
            judged = f"{folder}/success_rate" in metrics
            tally = _success(metrics, folder) if judged else f"{metrics[name]:.0f} tasks"
            lines.append((f"  {folder[5:]}", f"{tally}; distance {_distances(metrics, folder)}"))
    return lines


def _success(metrics: Mapping[str, float], folder: str, who: str = "") -> str:
    rate, low, high = (metrics[f"{folder}/{who}success_{name}"] for name in ("rate", "low", "high"))
    count = metrics[f"{folder}/episodes"]
    interval = f"95% interval {low:.2f} to {high:.2f}"
    return f"{rate:.2f} ({rate * count:.0f} of {count:.0f} tasks; {interval})"


def _distances(metrics: Mapping[str, float], folder: str) -> str:
    start, end, random = (
        metrics[f"{folder}/{name}_distance"] for name in ("start", "final", "random_final")
    )
    text = f"{start:.3g} at the start, {end:.3g} at the end; random actions {random:.3g}"
    if (idle := metrics.get(f"{folder}/idle_final_distance")) is not None:
        text += f", no action {idle:.3g}"
    rival = metrics.get(f"{folder}/terminal_final_distance")
    return text if rival is None else f"{text}; with the terminal cost {rival:.3g}"


def _predictions(metrics: Mapping[str, float]) -> Lines:
    lines = []
    for folder in (k.rpartition("/")[0] for k in metrics if k.endswith("/prediction_error")):
        error, steps = (metrics[f"{folder}/prediction_{name}"] for name in ("error", "steps"))
        share, low, high = (
            metrics[f"{folder}/recorded_beats_shuffled{end}"] for end in ("", "_low", "_high")
        )
        if folder != "plan":
            lines.append(
                (f"  {folder[5:]}", f"error {error:.2f}; recorded actions win {share:.0%}")
            )
            continue
        lines += [
            (
                "Forecast",
                f"error {error:.2f} over {steps:.0f} model steps, "
                "where predicting no change scores 1",
            ),
            (
                "Check",
                f"a clip's own actions predict it better than another clip's in {share:.0%} of "
                f"pairs (95% interval {low:.0%} to {high:.0%}), where chance is 50%",
            ),
        ]
    return lines


def _recovery(metrics: Mapping[str, float]) -> Lines:
    clips = f"over {metrics['plan/episodes']:.0f} held-out clips"
    parts = (
        ("Actions", "action_error", f"is the plans' error against the recorded actions, {clips}"),
        ("Net", "net_action_error", "is their error in the net movement"),
        ("Accuracy", "action_accuracy", "of the steps have the recorded action"),
    )
    return [
        (
            label,
            f"{metrics[f'plan/{name}']:.2f} {meaning}. A constant action scores "
            f"{metrics[f'plan/average_{name}']:.2f}, "
            f"and random ones {metrics[f'plan/random_{name}']:.2f}",
        )
        for label, name, meaning in parts
        if f"plan/{name}" in metrics
    ]
