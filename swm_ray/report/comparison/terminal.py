"""A comparison for the terminal."""

import textwrap

from rich.cells import cell_len

from swm_ray.analysis.comparison.ranking import Comparison
from swm_ray.report.comparison.tables import (
    Table,
    improvement_table,
    ranking_table,
    unscored_table,
)

_WIDTH = 100
_LONGEST_NAME = 32


def as_text(comparison: Comparison) -> str:
    tables = [ranking_table(comparison), improvement_table(comparison), unscored_table(comparison)]
    return "\n\n".join(_table(table) for table in tables if table.rows)


def _table(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    # Long text goes last, where a line that wraps leaves the numbers in their columns.
    order = sorted(
        range(len(widths)), key=lambda c: c in table.text_columns and widths[c] > _LONGEST_NAME
    )
    rows = [
        "  ".join(line[c] + " " * (widths[c] - cell_len(line[c])) for c in order).rstrip()
        for line in lines
    ]
    rule = textwrap.wrap(table.rule, _WIDTH, break_on_hyphens=False, break_long_words=False)
    return "\n".join([table.title, *rows, *rule])
