"""report.html: one page that needs no other file."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from swm_ray.analysis.outcomes import ANIMATION, ROUTE, episode_path
from swm_ray.config.methods import RunConfig
from swm_ray.config.resolve import config_text
from swm_ray.config.stages import stages_of
from swm_ray.data.bundle import read_bundle
from swm_ray.data.files import write_bytes
from swm_ray.data.run_folder import RunFolder
from swm_ray.report.charts import sections
from swm_ray.report.inside.sections import analysis_sections
from swm_ray.report.plots import draw
from swm_ray.report.summary import summary


def write_report(run: RunFolder, config: RunConfig, results: Mapping[str, Any]) -> None:
    pages = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
    )
    pages.filters["embedded"] = embed
    picture = run.imagination_path
    page = pages.get_template("page.html").render(
        name=run.path.name,
        results=results,
        summary=summary(results["metrics"], config),
        episodes=list(_episodes(run, config, ANIMATION)),
        routes=list(_episodes(run, config, ROUTE)),
        imagination=picture.exists() and embed(picture.read_bytes(), "image/png"),
        sections={
            heading: [(plot.title, embed(draw(plot), "image/svg+xml")) for plot in plots]
            for heading, plots in sections(run.curves()).items()
        },
        analyses=list(analysis_sections(run)),
        config=config_text(config),
    )
    write_bytes(run.report_path, page.encode())


def embed(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _episodes(
    run: RunFolder, config: RunConfig, picture: str
) -> Iterator[tuple[int, dict[str, Any], str]]:
    folder = run.evaluation(run.finished[stages_of(config)[-1]].facts["evaluation"])
    for index in range(min(config.eval.animations, config.eval.episodes)):
        path = episode_path(folder, index)
        if (path / picture).exists():
            source = embed((path / picture).read_bytes(), "image/webp")
            yield index, read_bundle(path)["outcome"], source
