"""What the page shows of each analysis."""

from collections.abc import Iterator
from typing import NamedTuple

from swm_ray.analysis.inside.finding import Finding
from swm_ray.data.analysis_record import read_analysis
from swm_ray.data.bundle import usable
from swm_ray.data.run_folder import RunFolder
from swm_ray.report.inside.atlas import Atlas, atlas_of
from swm_ray.report.inside.pictures import Figure, Sheet, pictures_of
from swm_ray.report.inside.tables import TITLES, table_of
from swm_ray.report.table import Table


class Section(NamedTuple):
    part: str
    table: Table
    baseline: str | None
    sheets: list[Sheet]
    figures: list[Figure]
    atlas: Atlas | None


def analysis_sections(run: RunFolder) -> Iterator[Section]:
    """An analysis whose arrays have been deleted keeps its table."""
    record = read_analysis(run.path)
    for part in (part for part in TITLES if part in record["made"]):
        made = record["made"][part]
        path = run.analyses_path / made["finding"]
        finding = Finding.read(path) if usable(path) else Finding(record[part], {})
        shown = pictures_of(part, finding)
        yield Section(
            part,
            table_of(part, record[part]),
            made["baseline"],
            [one for one in shown if isinstance(one, Sheet)],
            [one for one in shown if isinstance(one, Figure)],
            atlas_of(finding) if part == "atlas" and finding.arrays else None,
        )
