"""A comparison as text, as a record, and as a folder of tables and figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swm_ray.buckets.path import AnyPath
from swm_ray.compare.output.folder import OutputFolder
from swm_ray.compare.output.record import as_record
from swm_ray.compare.output.terminal import as_text
from swm_ray.compare.ranking import CompareOptions, compare
from swm_ray.log import notice


class Written(NamedTuple):
    text: str
    record: dict[str, Any]
    files: list[AnyPath]  # the page first


def write_comparison(
    sources: Sequence[AnyPath], out: AnyPath | None, options: CompareOptions | None = None
) -> Written:
    """Compare runs, sweeps and score tables. Warnings go to standard error too."""
    folder = OutputFolder(out) if out else None
    comparison = compare(sources, options or CompareOptions())
    files = []
    if folder:
        # Matplotlib takes most of a second to load, and a refusal should not wait for it.
        from swm_ray.compare.output.contents import contents

        comparison, named = contents(comparison)
        files = folder.write(named)
    for warning in comparison.warnings:
        notice(f"warning: {warning}")
    return Written(as_text(comparison), as_record(comparison), files)
