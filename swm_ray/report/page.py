"""report.html: one page that needs no other file."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from swm_ray.config.resolve import config_text
from swm_ray.config.run import RunConfig
from swm_ray.report.analyses import analysis_sections
from swm_ray.report.plots import draw
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.files import write_bytes
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from swm_ray.engine.method import Method


def write_report(
    run: RunFolder, config: RunConfig, method: "Method", results: Mapping[str, Any]
) -> None:
    pages = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        loader=jinja2.FileSystemLoader([Path(__file__).parent, *filter(None, [method.templates])]),
    )
    pages.filters["embedded"] = embed

    def picture(name: str) -> str | None:
        return embed(path.read_bytes(), "image/png") if (path := run.path / name).exists() else None

    page = pages.get_template("page.html").render(
        name=run.path.name,
        results=results,
        method=method.title or config.method,
        summary=method.summary(results["metrics"], config),
        pictures=lambda name: list(_episodes(run, config, name)),
        picture=picture,
        sections={
            heading: [(plot.title, embed(draw(plot), "image/svg+xml")) for plot in plots]
            for heading, plots in method.plots(run.curves()).items()
        },
        analyses=list(analysis_sections(run, method.analyst)) if method.analyst else [],
        config=config_text(config),
    )
    write_bytes(run.report_path, page.encode())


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
