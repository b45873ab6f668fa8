"""LeRobot's data sets: v2 has files for each episode, and v3 puts many episodes in each file."""

import json
import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import parquet

from swm_ray.data.importers.boundaries import check_consecutive
from swm_ray.data.importers.decoders.arrow import ArrowColumns, open_table
from swm_ray.data.importers.decoders.video import FrameTimes, Reel
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import (
    Column,
    Columns,
    Recording,
    Recordings,
    Source,
    blame,
    numeric_order,
)
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError

Entry = dict[str, Any]

_BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def read(path: Path, options: ImportOptions) -> Source:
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
        self._reels: dict[str, Reel] = {}  # by camera
        self._table: tuple[Path, ArrowColumns, dict[int, range]] | None = None
        splits = self._info.get("splits") or {}  # as in {"train": "0:40", "val": "40:50"}
        self._validation = {
            number for name in held_out(splits) for number in _sliced(splits[name], self.count)
        }

    def recordings(self) -> Recordings:
        try:
            yield from self._recordings()
        finally:
            while self._reels:
                self._reels.popitem()[1].close()

    def _columns(self, entry: Entry) -> Columns:
        file, length = self._file("data_path", entry, "data"), entry["length"]
        if self._table is None or self._table[0] != file:
            table = open_table(file, self._shapes)
            owners = table.columns(range(table.length))["episode_index"].whole().ravel()
            self._table = file, table, _spans(owners)
        _, table, spans = self._table
        if len(rows := spans.get(entry["episode_index"], range(0))) != length:
            raise InputError(
                f"has {len(rows)} rows in {file.name}, but a length of {length} in meta/. "
                "Download or record it again"
            )
        columns = table.columns(rows)
        seconds = self._seconds(columns, length)
        columns = {key: columns[key] for key in columns if key not in _BOOKKEEPING}
        # A camera that was not downloaded matters only if it is chosen.
        return columns | {key: self._video(key, entry, seconds) for key in self._cameras}

    def _recordings(self) -> Recordings:
        seen = 0
        for entry in self._entries():
            name = f"{self._root}: episode {(number := entry['episode_index'])}"
            yield Recording(name, partial(self._columns, entry), number in self._validation)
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

    def _seconds(self, columns: Columns, length: int) -> NDArray:
        """Each row's time in its episode, by which LeRobot finds its frame."""
        check_consecutive(columns, "frame_index", "Download or record it again")
        if "timestamp" in columns:
            return columns["timestamp"].whole().ravel().astype(np.float64)
        return np.arange(length) / self._fps

    def _video(self, camera: str, entry: Entry, seconds: NDArray) -> Column:
        return Column(len(seconds), (), partial(self._frames, camera, entry, seconds), "encoded")

    def _frames(self, camera: str, entry: Entry, seconds: NDArray) -> Iterator[NDArray]:
        file = self._file("video_path", entry, f"videos/{camera}", camera)
        video = f"{camera}'s {file.name}"
        if camera in self._reels and self._reels[camera].path != file:
            self._reels.pop(camera).close()
        reel = self._reels[camera] = self._reels.get(camera) or Reel(file)
        timing, half = reel.timing, 0.5 / self._fps  # stored times are rounded
        start = entry[f"videos/{camera}/from_timestamp"] if self._shared else 0
        stop = entry.get(f"videos/{camera}/to_timestamp", math.inf)
        first, last = timing.seconds.searchsorted([start + seconds[0] - half, stop - half])
        shown = timing.seconds[first:last][: len(seconds)]
        if len(shown) < len(seconds):
            raise self._misfit(
                f"has {len(seconds)} steps but {len(shown)} frames in {video}", timing
            )
        for step in np.flatnonzero(np.abs(shown - start - seconds) >= 0.99 * half)[:1]:
            cause = f"step {step} is at {seconds[step]:.3f} s, but its frame in {video} is at"
            raise self._misfit(f"{cause} {shown[step] - start:.3f} s", timing)
        return reel.between(shown[0] - half / 2, shown[-1] + half / 2)

    def _misfit(self, cause: str, timing: FrameTimes) -> InputError:
        if math.isclose(timing.rate, self._fps, rel_tol=1e-4):
            return InputError(f"{cause}. Download or record it again")
        return InputError(
            f"{cause}: the video's frame rate is {timing.rate:.4g}, and meta/info.json has an "
            f"'fps' of {self._fps:g}. Correct 'fps', or encode the video at that rate"
        )


def _sliced(text: str, count: int) -> range:
    first, stop = (int(end) if end else None for end in text.split(":"))
    return range(count if stop is None else stop)[first:]


def _spans(owners: NDArray) -> dict[int, range]:
    edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
    return {int(owners[a]): range(a, b) for a, b in pairwise(edges) if b > a}
