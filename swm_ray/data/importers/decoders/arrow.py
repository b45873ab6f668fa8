"""Arrow and Parquet tables, as columns."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from swm_ray.data.importers.pixels import decode
from swm_ray.data.importers.source import Column
from swm_ray.errors import InputError

BATCH_ROWS = 64
_BUFFER_BYTES = 2**20


Shapes = Mapping[str, tuple[int, ...]]  # of a row, for keys that are stored flat


class ArrowColumns:
    """`read` gives some rows of one field, a piece at a time."""

    def __init__(
        self,
        schema: pa.Schema,
        length: int,
        read: Callable[[str, range], Iterator[pa.Array]],
        shapes: Shapes,
    ) -> None:
        self._schema, self.length, self._read, self._shapes = schema, length, read, shapes

    def columns(self, rows: range) -> dict[str, Column]:
        found = {}
        for names, field in (leaf for top in self._schema for leaf in _leaves(top, ())):
            key, pieces = "/".join(names), partial(self._pieces, names, rows)
            if _is_picture(field.type):
                found[key] = Column(len(rows), (), partial(_pictures, pieces), "encoded")
            elif (row := self._row(key, field, pieces)) is not None:
                found[key] = Column(len(rows), row, partial(_numbers, pieces, key, row))
        return found

    def _row(self, key: str, field: pa.Field, pieces: partial) -> tuple[int, ...] | None:
        kind, sizes = getattr(field.type, "storage_type", field.type), []
        while hasattr(kind, "value_field"):
            sizes.append(getattr(kind, "list_size", -1))
            kind = kind.value_type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
            return None
        if key in self._shapes:
            return self._shapes[key]
        if shape := (field.metadata or {}).get(b"shape"):  # as Minari writes its infos
            return tuple(map(int, shape.split(b",")))
        if -1 in sizes:
            return next((np.shape(piece[0].as_py()) for piece in pieces()), ())
        return tuple(sizes)

    def _pieces(self, names: tuple[str, ...], rows: range) -> Iterator[pa.Array]:
        for piece in self._read(names[0], rows):
            for name in names[1:]:
                piece = piece.field(name)
            yield piece


def open_table(path: Path, shapes: Shapes) -> ArrowColumns:
    """Each field has a cursor, so episodes that are read in order cost one pass over the file."""
    cursors: dict[str, tuple[Iterator[pa.Array], int, pa.Array]] = {}

    def batches(name: str) -> Iterator[pa.Array]:
        if isinstance(file, parquet.ParquetFile):
            found = file.iter_batches(BATCH_ROWS, columns=[name], use_threads=False)
        else:
            found = map(file.get_batch, range(file.num_record_batches))
        return (batch.column(name) for batch in found)

    def read(name: str, rows: range) -> Iterator[pa.Array]:
        position = rows.start
        while position < rows.stop:
            if name not in cursors or cursors[name][1] > position:
                cursors[name] = batches(name), 0, pa.array([])
            later, first, batch = cursors.pop(name)  # one that fails is begun again
            while first + len(batch) <= position:
                first, batch = first + len(batch), next(later)
            cursors[name] = later, first, batch
            yield (piece := batch[position - first : rows.stop - first])
            position += len(piece)

    if path.suffix == ".parquet":
        file = parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        return ArrowColumns(file.schema_arrow, file.metadata.num_rows, read, shapes)
    file = pa.ipc.open_file(pa.memory_map(str(path)))
    return ArrowColumns(file.schema, sum(map(len, batches(file.schema.names[0]))), read, shapes)


def _is_picture(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):  # Hugging Face's Image
        return sorted(field.name for field in kind) == ["bytes", "path"]
    return kind in (pa.binary(), pa.large_binary())


def _leaves(field: pa.Field, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pa.Field]]:
    if pa.types.is_struct(field.type) and not _is_picture(field.type):
        for inner in field.type:
            yield from _leaves(inner, (*above, field.name))
    else:
        yield (*above, field.name), field


def _pictures(pieces: partial) -> Iterator[NDArray]:
    for piece in pieces():
        for content in piece.field("bytes") if pa.types.is_struct(piece.type) else piece:
            if not content.is_valid:
                raise InputError("a picture is not in its table. Save it with the images embedded")
            yield decode(content.as_py())


def _numbers(pieces: partial, key: str, row: tuple[int, ...]) -> Iterator[NDArray]:
    for piece in pieces():
        flat = getattr(piece, "storage", piece)
        even = True
        while hasattr(flat.type, "value_field"):
            even &= len(flat.value_lengths().unique()) == 1
            flat = flat.flatten()
        if not even or len(flat) != len(piece) * math.prod(row):
            raise InputError(f"some rows of '{key}' lack the shape {list(row)}. Write it again")
        yield flat.to_numpy(zero_copy_only=False).reshape(len(piece), *row)
