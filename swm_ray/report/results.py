"""results.json, and the same numbers in words."""

import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from swm_ray import __version__
from swm_ray.config.swm import SwmConfig
from swm_ray.data.files import read_json, write_json
from swm_ray.data.run_folder import RunFolder

_PACKAGES = ("torch", "ray", "timm", "numpy", "gymnasium", "mlflow")


def write_results(run: RunFolder, config: SwmConfig) -> dict[str, Any]:
    """Results that exist stay as they are, with the versions that produced them."""
    if not run.results_path.exists():
        seconds = {stage: round(done.seconds, 2) for stage, done in run.finished.items()}
        versions = {"swm_ray": __version__, "python": platform.python_version()}
        results = {
            "method": config.method,
            "env": config.env.name,
            "preset": config.preset,
            "seed": config.seed,
            "metrics": run.metrics(),
            "seconds": seconds | {"total": round(sum(seconds.values()), 2)},
            "curves": run.curves("plan"),
            "dataset": run.finished["collect"].facts["dataset"],
            "device": run.finished["plan"].facts["device"],
            "versions": versions | {name: metadata.version(name) for name in _PACKAGES},
        }
        write_json(run.results_path, results)
    return read_json(run.results_path)


def describe_planner(config: SwmConfig) -> str:
    planner = config.planner
    senses = "pixels and proprioception" if config.dynamics.proprio else "pixels alone"
    search = f"{planner.name.upper()}, one plan"
    if planner.name == "mpc":
        search = f"MPC around {planner.mpc.inner.upper()}, at most {planner.plans} plans"
    return f"{search}, {planner.cost} cost, {senses}"


def summary(metrics: Mapping[str, float], config: SwmConfig) -> list[tuple[str, str]]:
    """A label and a sentence for each part that has been measured."""
    m, lines = metrics, []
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
            ("Planner", describe_planner(config)),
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
