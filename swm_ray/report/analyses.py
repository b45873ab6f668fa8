"""What the page shows of each analysis."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from swm_ray.report.cells import Contents, Numbers, skipped
from swm_ray.report.frames import strip
from swm_ray.report.table import Table
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.bundle import usable
from swm_ray.storage.finding import Finding
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from swm_ray.engine.method import Analyst


class Sheet(NamedTuple):
    caption: str
    rows: list[tuple[str, bytes]]  # a label, and a WebP of frames side by side


class Figure(NamedTuple):
    title: str
    svg: bytes


class Widget(NamedTuple):
    template: str  # among the method's
    values: Any


Shown = Iterator[Sheet | Figure | Widget]


class AnalysisSection(NamedTuple):
    part: str
    table: Table
    baseline: str | None
    sheets: list[Sheet]
    figures: list[Figure]
    widgets: list[Widget]


def sheet(caption: str, rows: Mapping[str, Sequence[Any] | Any]) -> Sheet:
    return Sheet(caption, [(label, strip(list(frames))) for label, frames in rows.items()])


def table_of(title: str, contents: Callable[[Numbers], Contents], numbers: Numbers) -> Table:
    if "skipped" in numbers:
        return Table(title, f"Skipped: {numbers['skipped']}.", [], [])
    rule, header, rows = contents(numbers)
    causes: dict[str, dict[str, None]] = {}
    for name, cause in skipped(numbers):
        causes.setdefault(cause, {})[name] = None
    notes = (f" Skipped {', '.join(names)}: {cause}." for cause, names in causes.items())
    return Table(title, rule + "".join(notes), header, rows, ())


def analysis_sections(run: RunFolder, analyst: "Analyst") -> Iterator[AnalysisSection]:
    """An analysis whose arrays have been deleted keeps its table."""
    record = read_analysis(run.path)
    for part in (part for part in analyst.parts if part in record["made"]):
        made = record["made"][part]
        path = run.analyses_path / made["finding"]
        finding = Finding.read(path) if usable(path) else Finding(record[part], {})
        shown = list(analyst.pictures(part, finding)) if finding.arrays else []
        yield AnalysisSection(
            part,
            analyst.table(part, record[part]),
            made["baseline"],
            [one for one in shown if isinstance(one, Sheet)],
            [one for one in shown if isinstance(one, Figure)],
            [one for one in shown if isinstance(one, Widget)],
        )
