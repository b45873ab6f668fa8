"""RLDS, as TensorFlow Datasets stores it: TFRecord files with one record an episode.

TensorFlow Datasets itself needs TensorFlow for these, and imports what `features.json` names.
"""

import json
import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.detection import rlds_folders
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import decode
from swm_ray.data.importers.source import (
    Column,
    Columns,
    Recording,
    Recordings,
    Source,
    blame,
    require_extra,
)
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError

Feature = dict[str, Any]

_HEAD, _SUM = struct.Struct("<Q4s"), 4  # a record's length with its checksum, and the data's
_FILES = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOOKKEEPING = ("is_first", "is_last", "discount")


def read(path: Path, options: ImportOptions) -> Source:
    require_extra("tfrecord", "rlds")
    folder, *others = rlds_folders(path)
    if others:
        raise InputError(f"holds several versions. Name one, such as {others[-1]}")
    with blame(file := folder / "features.json"):
        episode = json.loads(file.read_bytes())["featuresDict"]["features"]
        features = dict(_leaves(episode["steps"]["sequence"]["feature"]))
    with blame(file := folder / "dataset_info.json"):
        shards = list(_shards(folder, json.loads(file.read_bytes())))

    def recordings() -> Recordings:
        for shard, count, held in shards:
            for number, start in enumerate(_starts(shard, count)):
                columns = partial(_columns, shard, start, features)
                yield Recording(f"{shard}: episode {number}", columns, held)

    return Source(recordings, sum(count for _, count, _ in shards))


def _shards(folder: Path, info: dict[str, Any]) -> Iterator[tuple[Path, int, bool]]:
    """Each file, its episodes, and whether they are for validation. Training's come first."""
    if (kind := info.get("fileFormat", "tfrecord")) != "tfrecord":
        raise InputError(f"has {kind} files. Convert them to tfrecord with `tfds convert_format`")
    held = held_out(split["name"] for split in info["splits"])
    for split in sorted(info["splits"], key=lambda split: split["name"] in held):
        counts, template = split["shardLengths"], split.get("filepathTemplate") or _FILES
        for index, count in enumerate(counts):
            places = {"SHARD_INDEX": f"{index:05d}", "NUM_SHARDS": f"{len(counts):05d}"}
            places["SHARD_X_OF_Y"] = "-of-".join(places.values())
            name = template.format(
                DATASET=info["name"], SPLIT=split["name"], FILEFORMAT=kind, **places
            )
            yield folder / name, int(count), split["name"] in held


def _leaves(feature: Feature, key: str = "") -> Iterator[tuple[str, Feature]]:
    if "featuresDict" not in feature:
        yield key.removeprefix("/"), feature
        return
    for name, inner in sorted(feature["featuresDict"].get("features", {}).items()):
        yield from _leaves(inner, f"{key}/{name}")


def _starts(shard: Path, count: int) -> list[int]:
    """Of its records. Those after a break all start there, and fail when they are read."""
    starts = [0]
    if shard.is_file():
        with shard.open("rb") as file:
            while len(starts) < count and (size := _size(file.read(_HEAD.size))) is not None:
                starts.append(file.seek(size + _SUM, 1))
    return (starts + starts[-1:] * count)[:count]


def _size(head: bytes) -> int | None:
    whole = len(head) == _HEAD.size and head[-_SUM:] == _checksum(head[:-_SUM])
    return _HEAD.unpack(head)[0] if whole else None


def _checksum(content: bytes) -> bytes:
    from tfrecord.writer import TFRecordWriter

    return TFRecordWriter.masked_crc(content)


def _columns(shard: Path, start: int, features: dict[str, Feature]) -> Columns:
    from tfrecord.example_pb2 import Example

    if not shard.is_file():
        raise InputError("its file is missing. Download it again")
    with shard.open("rb") as file:
        file.seek(start)
        record = file.read(_size(file.read(_HEAD.size)) or 0)
        if not record or file.read(_SUM) != _checksum(record):
            raise InputError("is cut short or damaged. Download its file again")
    stored, columns = Example.FromString(record).features.feature, {}
    for key, feature in features.items():
        values = stored.get(f"steps/{key}")
        if values and key not in _BOOKKEEPING and (kind := values.WhichOneof("kind")):
            columns[key] = _column(feature, getattr(values, kind).value)
    return {key: column for key, column in columns.items() if column is not None}


def _column(feature: Feature, values: Any) -> Column | None:
    """None for text, and for rows of no one shape."""
    if "image" in feature:
        return Column(len(values), (), lambda: map(decode, values), "encoded")
    tensor = feature.get("tensor") or ({"dtype": "int64"} if "classLabel" in feature else {})
    row = tuple(map(int, tensor.get("shape", {}).get("dimensions", ())))
    if tensor.get("dtype", "string") in ("string", "bfloat16") or min(row, default=1) < 1:
        return None
    dtype, encoding = np.dtype(tensor["dtype"]), tensor.get("encoding", "none")
    if encoding == "none":
        length = len(values) // math.prod(row)
        return Column(length, row, lambda: [np.array(values, dtype).reshape(length, *row)])

    def rows() -> Iterator[NDArray]:
        for one in values:
            content = zlib.decompress(one) if encoding == "zlib" else one
            yield np.frombuffer(content, dtype).reshape(1, *row)

    return Column(len(values), row, rows)
