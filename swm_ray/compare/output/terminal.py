"""A comparison for the terminal."""

from swm_ray.compare.output import tables
from swm_ray.compare.ranking import Comparison

_SHOWN = (tables.ranking_table, tables.improvement_table, tables.probe_table, tables.unscored_table)


def as_text(comparison: Comparison) -> str:
    made = (table(comparison) for table in _SHOWN)
    return "\n\n".join(table.as_text() for table in made if table.rows)
