"""stable-worldmodel's Lance tables: a row a frame, with JPEG pictures and `episode_idx`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from swm_ray.data.importers.boundaries import check_consecutive, episode_spans
from swm_ray.data.importers.decoders.arrow import BATCH_ROWS, ArrowColumns
from swm_ray.data.importers.detection import lance_tables
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import (
    Columns,
    Recording,
    Recordings,
    Source,
    blame,
    require_extra,
)
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError

_CACHE_BYTES = 2**22  # by default gigabytes, which fill as the files are read


def read(path: Path, options: ImportOptions) -> Source:
    require_extra("lance", "lance")
    plans = []
    for folder in lance_tables(path):
        with blame(folder):
            table = _open(folder)
            if not (spans := episode_spans(table.columns(range(table.length)))):
                raise InputError("nothing says where episodes end. Add 'episode_idx'")
            plans.append((folder, table, spans))
    held = held_out(folder.stem for folder, *_ in plans)

    def recordings() -> Recordings:
        for folder, table, spans in plans:
            for number, span in enumerate(spans):
                columns = partial(_columns, table, span)
                yield Recording(f"{folder}: episode {number}", columns, folder.stem in held)

    return Source(recordings, sum(len(spans) for *_, spans in plans))


def _open(folder: Path) -> ArrowColumns:
    import lance

    table = lance.dataset(folder.absolute(), metadata_cache_size_bytes=_CACHE_BYTES)

    def pieces(name: str, rows: range) -> Iterator[pa.Array]:
        for first in rows[::BATCH_ROWS]:
            wanted = range(first, min(first + BATCH_ROWS, rows.stop))
            yield from table.take([*wanted], columns=[name]).column(0).chunks

    return ArrowColumns(table.schema, table.count_rows(), pieces, {})


def _columns(table: ArrowColumns, rows: range) -> Columns:
    columns = table.columns(rows)
    check_consecutive(columns, "step_idx", "Write the table again")
    return {key: one for key, one in columns.items() if key not in ("episode_idx", "step_idx")}
