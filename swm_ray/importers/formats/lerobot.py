"""LeRobot's data sets: v2 has files for each episode, and v3 puts many episodes in each file."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import parquet

from swm_ray.errors import InputError
from swm_ray.importers.decoders.arrow import Table
from swm_ray.importers.decoders.video import Reel, count_frames, read_frames
from swm_ray.importers.source import Column, Recording, Recordings, Source, blame, numeric_order

Entry = dict[str, Any]

_BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def read(path: Path) -> Source:
    with blame(path / "meta/info.json"):
        layout = _Layout(path)
    return Source(layout.recordings, layout.count)


class _Layout:
    def __init__(self, root: Path) -> None:
        self._root, self._info = root, json.loads((root / "meta/info.json").read_bytes())
        version = str(self._info["codebase_version"])
        if not version.startswith(("v2.", "v3.")):
            raise InputError(f"is LeRobot {version}. Convert it to v2 or v3 with LeRobot's scripts")
        self._shared = version.startswith("v3.")
        self.count, self._fps = int(self._info["total_episodes"]), float(self._info["fps"])
        features = self._info["features"]
        self._shapes = {key: tuple(feature["shape"]) for key, feature in features.items()}
        self._cameras = [key for key, feature in features.items() if feature["dtype"] == "video"]
        self._reel: Reel | None = None

    def recordings(self) -> Recordings:
        try:
            yield from self._recordings()
        finally:
            self._close()

    def _close(self) -> None:
        if self._reel:
            self._reel.close()
            self._reel = None

    def _recordings(self) -> Recordings:
        table, seen = None, 0
        for entry in self._entries():
            number, length = entry["episode_index"], entry["length"]
            name = f"{self._root}: episode {number}"
            with blame(name):
                file = self._file("data_path", entry, "data")
                if table is None or table.path != file:
                    table = Table(file, self._shapes)
                    owners = table.columns(range(table.length))["episode_index"].whole().ravel()
                    spans = _spans(owners)
                rows = spans.get(number, range(0))
                if len(rows) != length:
                    raise InputError(
                        f"has {len(rows)} rows in {file.name}, but a length of {length} in meta/. "
                        "Download or record it again"
                    )
                columns = table.columns(rows)
                columns = {key: columns[key] for key in columns if key not in _BOOKKEEPING}
                # A camera that was not downloaded matters only if it is chosen.
                columns |= {key: self._video(key, entry) for key in self._cameras}
            yield Recording(name, columns)
            seen += 1
        if seen < self.count:
            raise InputError(
                f"meta/ lists {seen} of its {self.count} episodes. Download it again, or take "
                "those alone with --episodes"
            )

    def _entries(self) -> Iterator[Entry]:
        if not self._shared:
            with blame(file := self._root / "meta/episodes.jsonl"), file.open("rb") as lines:
                yield from (json.loads(line) for line in lines if line.strip())
            return
        for file in sorted(self._root.glob("meta/episodes/*/[!.]*.parquet"), key=numeric_order):
            with blame(file), parquet.ParquetFile(file) as table:
                names = [name for name in table.schema_arrow.names if not name.startswith("stats/")]
                for batch in table.iter_batches(256, columns=names, use_threads=False):
                    yield from batch.to_pylist()

    def _file(self, template: str, entry: Entry, prefix: str, camera: str = "") -> Path:
        number = entry["episode_index"]
        if self._shared:
            place = {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            place = {"episode_chunk": number // self._info["chunks_size"], "episode_index": number}
        return self._root / self._info[template].format(video_key=camera, **place)

    def _video(self, camera: str, entry: Entry) -> Column:
        return Column(entry["length"], (), partial(self._frames, camera, entry), "encoded")

    def _frames(self, camera: str, entry: Entry) -> Iterator[NDArray]:
        file = self._file("video_path", entry, f"videos/{camera}", camera)
        if self._shared:
            if self._reel is None or self._reel.path != file:
                self._close()
                self._reel = Reel(file)
            # Half a frame early, as stored times are rounded.
            start = entry[f"videos/{camera}/from_timestamp"] - 0.5 / self._fps
            return self._reel.between(start, start + entry["length"] / self._fps)
        if (count := count_frames(file)) != entry["length"]:
            raise InputError(
                f"has {entry['length']} steps but {count} frames in {camera}'s {file.name}. "
                "Download or record it again"
            )
        return read_frames(file)


def _spans(owners: NDArray) -> dict[int, range]:
    edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
    return {int(owners[a]): range(a, b) for a, b in pairwise(edges) if b > a}
