"""report.html: one page that needs no other file."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from swm_ray.config.resolve import config_text
from swm_ray.config.run import RunConfig
from swm_ray.hashing import digest
from swm_ray.numerals import readable
from swm_ray.report.analyses import analysis_sections
from swm_ray.report.headline import Headline
from swm_ray.report.plots import Plot, draw
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.files import write_bytes
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from swm_ray.engine.method import Method


FIRST_FRAMES = "frames.webp"

_drawings: dict[str, str] = {}


def write_report(
    run: RunFolder,
    config: RunConfig,
    method: "Method",
    stages: Sequence[str],
    results: Mapping[str, Any],
) -> None:
    """Without results, it shows how far the run has come."""

    def picture(name: str) -> str | None:
        path = run.path / name
        return embed(path.read_bytes(), f"image/{path.suffix[1:]}") if path.exists() else None

    metrics, done = results.get("metrics") or run.metrics(), run.finished
    so_far = f"{len(done.keys() & {*stages})} of {len(stages)} stages are done"
    unfinished = Headline(f"Training has not finished: {so_far}. This page follows it.", [])
    page = _template(method.templates).render(
        name=run.path.name,
        config=config,
        results=results,
        metrics=metrics,
        method=method.title or config.method,
        headline=method.headline(metrics, config) if results else unfinished,
        stages={stage: done[stage].seconds if stage in done else None for stage in stages},
        summary=method.summary(metrics, config) if results else [],
        pictures=lambda name: list(_episodes(run, config, name)),
        picture=picture,
        sections={
            heading: [(plot.title, _drawn(plot)) for plot in plots]
            for heading, plots in method.plots(run.curves(), metrics).items()
        },
        analyses=list(analysis_sections(run, method.analyst)) if method.analyst else [],
        config_text=config_text(config),
    )
    write_bytes(run.report_path, page.encode())


@cache
def _template(own: Path | None) -> jinja2.Template:
    pages = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        loader=jinja2.FileSystemLoader([Path(__file__).parent, *filter(None, [own])]),
    )
    pages.filters.update(embedded=embed, readable=readable)
    return pages.get_template("page.html")


def _drawn(plot: Plot) -> str:
    """The page is written after every stage, and most of its plots are then as they were."""
    if (key := digest(plot)) not in _drawings:
        _drawings[key] = embed(draw(plot), "image/svg+xml")
    return _drawings[key]


def embed(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _episodes(
    run: RunFolder, config: RunConfig, picture: str
) -> Iterator[tuple[int, dict[str, Any], str]]:
    keys = [
        done.facts["evaluation"] for done in run.finished.values() if "evaluation" in done.facts
    ]
    for index in range(min(config.eval.animations, config.eval.episodes) if keys else 0):
        path = episode_path(run.evaluation(keys[-1]), index)
        if (path / picture).exists():
            source = embed((path / picture).read_bytes(), "image/webp")
            yield index, read_bundle(path)["outcome"], source
