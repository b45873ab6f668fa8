"""report.html: one page that needs no other file."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from swm_ray.analysis.outcomes import ANIMATION, Outcome, episode_path
from swm_ray.config.resolve import config_text
from swm_ray.config.swm import SwmConfig
from swm_ray.data.files import write_bytes
from swm_ray.data.run_folder import RunFolder
from swm_ray.report.plots import Plot, Points, draw
from swm_ray.report.results import summary

_TRAINING_PLOTS = (
    ("SAE loss", "log", {
        "total": "sae/train_loss",
        "reconstruction": "sae/train_reconstruction",
        "contrastive": "sae/train_contrastive",
    }),
    ("SAE explained variance, held out", "linear", {
        "overall": "sae/held_out_explained_variance",
        "within a patch position": "sae/held_out_explained_variance_within_patch",
    }),
    ("SAE dead units", "share", {
        "idle in training": "sae/train_idle_fraction",
        "held-out sample": "sae/held_out_dead_fraction",
    }),
    ("Dynamics loss", "log", {
        "training": "dynamics/train_loss",
        "held out": "dynamics/held_out_loss",
    }),
    ("Rollout error (1 = no change)", "linear", {"held out": "dynamics/held_out_rollout_error"}),
)  # fmt: skip


def write_report(run: RunFolder, config: SwmConfig, results: Mapping[str, Any]) -> None:
    curves = {name: points for stage in run.finished for name, points in run.curves(stage).items()}
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        Path(__file__).with_name("page.html").read_text("utf-8")
    )
    page = template.render(
        name=run.path.name,
        results=results,
        summary=summary(results["metrics"], config),
        episodes=list(_episodes(run, config)),
        planning=[_figure(plot) for plot in _planning_plots(curves)],
        training=[_figure(plot) for plot in _training_plots(curves)],
        config=config_text(config),
    )
    write_bytes(run.report_path, page.encode())


def _embed(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figure(plot: Plot) -> tuple[str, str]:
    return plot.title, _embed(draw(plot), "image/svg+xml")


def _episodes(run: RunFolder, config: SwmConfig) -> Iterator[tuple[int, Outcome, str]]:
    folder = run.evaluation(run.finished["plan"].facts["evaluation"])
    for index in range(min(config.eval.animations, config.eval.episodes)):
        path = episode_path(folder, index)
        if (path / ANIMATION).exists():
            yield index, Outcome.read(path), _embed((path / ANIMATION).read_bytes(), "image/webp")


def _planning_plots(curves: Mapping[str, Points]) -> Iterator[Plot]:
    success = curves["replan/success_rate"]
    yield Plot("Success by plans", "plans", {"success": success}, "share")
    for name in ("seconds", "token_ops"):
        points = [(x, y) for (_, x), (_, y) in zip(curves[f"replan/{name}"], success, strict=True)]
        yield Plot(f"Success by {name}", f"mean {name} an episode", {"success": points}, "share")


def _training_plots(curves: Mapping[str, Points]) -> Iterator[Plot]:
    for title, scale, names in _TRAINING_PLOTS:
        if lines := {label: curves[name] for label, name in names.items() if name in curves}:
            yield Plot(title, "updates", lines, scale)
