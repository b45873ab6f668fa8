"""The files of a comparison."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from swm_ray.compare.output import tables
from swm_ray.compare.output.figures import Drawn, figures
from swm_ray.compare.output.folder import PAGE, RECORD
from swm_ray.compare.output.latex import as_latex
from swm_ray.compare.output.record import as_record
from swm_ray.compare.output.sheets import sheets
from swm_ray.compare.ranking import Comparison
from swm_ray.log import counted
from swm_ray.report.page import embed
from swm_ray.report.table import Table
from swm_ray.storage.files import FORMAT
from swm_ray.version import __version__


def contents(comparison: Comparison) -> tuple[Comparison, dict[str, bytes]]:
    """The comparison with the warnings that drawing it gave, and its files by name."""
    drawn, faults = figures(comparison)
    comparison = comparison._replace(warnings=[*comparison.warnings, *faults])
    every = {
        "ranking": tables.ranking_table(comparison),
        "unscored": tables.unscored_table(comparison),
        "improvement": tables.improvement_table(comparison),
        "probes": tables.probe_table(comparison),
        "tasks": tables.task_table(comparison),
    }
    shown = {name: table for name, table in every.items() if table.rows}
    record = json.dumps({"format": FORMAT, **as_record(comparison)}, indent=1, allow_nan=False)
    return comparison, {
        PAGE: _page(comparison, shown, drawn).encode(),
        RECORD: f"{record}\n".encode(),
        **sheets(comparison),
        **{f"{n}.tex": as_latex(table).encode() for n, table in shown.items() if n != "unscored"},
        **{f"{one.name}.{ending}": file for one in drawn for ending, file in one.files.items()},
    }


def _page(comparison: Comparison, shown: Mapping[str, Table], drawn: Sequence[Drawn]) -> str:
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        Path(__file__).with_name("page.html").read_text("utf-8")
    )
    entries = comparison.entries
    counts = {
        "method": len({entry.method for entry in entries}),
        "task": len({entry.task for entry in entries}),
        "run": len(entries),
    }
    return template.render(
        extent=" · ".join(counted(count, noun) for noun, count in counts.items()),
        version=__version__,
        warnings=comparison.warnings,
        tables=shown,
        figures={one.name: (one, embed(one.files["svg"], "image/svg+xml")) for one in drawn},
        sources=dict.fromkeys(
            e.source.rpartition(":")[0] if e.from_table else e.source for e in entries
        ),
    )
