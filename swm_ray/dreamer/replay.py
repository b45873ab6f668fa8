"""The replay buffer: one stream of steps an environment, in chunks that are saved once."""

import os
import zipfile
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.storage.files import DamagedError, read_json, write_json

Steps = dict[str, NDArray]

RECORDED = "recorded"  # the stream of a data set, whose later steps are no newer
_INDEX = "replay.json"
_STREAM_STRIDE = 2**40 + 81_007  # a golden section of the stored states' slots parts the streams


@dataclass
class _Chunk:
    arrays: Steps
    saved: Path | None = None  # a file that holds this chunk, once it is full
    stamp: tuple[int, ...] = ()

    def remember(self, path: Path) -> None:
        self.saved, self.stamp = path, _stamp(path)

    def link(self, path: Path) -> bool:
        """Whether `path` now holds this chunk without a write. Its file may have been replaced."""
        intact = self.saved is not None and _stamp(self.saved) == self.stamp
        if intact and self.saved == path:
            return True
        path.unlink(missing_ok=True)  # writing through it would change another checkpoint's link
        if intact and self.saved:
            with suppress(OSError):
                os.link(self.saved, path)
                return True
        return False


@dataclass
class _Stream:
    """Steps are numbered from the stream's very first. Those before `start` are forgotten."""

    start: int = 0
    stop: int = 0
    chunks: deque[_Chunk] = field(default_factory=deque)


class Replay:
    """Windows of steps, which may cross an episode's end. Images stay uint8."""

    def __init__(self, capacity: int, chunk: int = 1024) -> None:
        self.capacity, self.chunk = capacity, chunk
        self._streams: dict[str, _Stream] = {}

    def __len__(self) -> int:
        return sum(stream.stop - stream.start for stream in self._streams.values())

    def add(self, name: str, steps: Mapping[str, NDArray]) -> None:
        stream = self._streams.setdefault(name, _Stream())
        done, count = 0, len(steps["first"]) if steps else 0
        while done < count:
            place = stream.stop % self.chunk
            if not place:
                stream.chunks.append(_Chunk(self._room_for(steps)))
            taken = min(count - done, self.chunk - place)
            for key, values in steps.items():
                stream.chunks[-1].arrays[key][place : place + taken] = values[done : done + taken]
            done, stream.stop = done + taken, stream.stop + taken
        self._forget(len(self) - self.capacity)

    def windows(self, length: int) -> int:
        return sum(max(0, s.stop - s.start - length + 1) for s in self._streams.values())

    def sample(
        self, count: int, length: int, rng: np.random.Generator, recency: float = 0.0
    ) -> Steps:
        """Arrays [count, length, ...], with each step's `number`.

        A window is drawn in proportion to its place in its stream, to the power of `recency`.
        """
        names, streams = list(self._streams), list(self._streams.values())
        ends = np.cumsum([max(0, stream.stop - stream.start - length + 1) for stream in streams])
        layout = next(stream.chunks[0].arrays for stream in streams if stream.chunks)
        batch = {k: np.empty((count, length, *v.shape[1:]), v.dtype) for k, v in layout.items()}
        batch["number"] = np.empty((count, length), np.int64)
        for row, window in enumerate(rng.integers(ends[-1], size=count)):
            which = int(np.searchsorted(ends, window, side="right"))
            stream, done = streams[which], 0
            before = ends[which - 1] if which else 0
            place, places = int(window - before), int(ends[which] - before)
            if recency and names[which] != RECORDED:
                share = ((place + rng.random()) / places) ** (1 / (1 + recency))
                place = min(int(share * places), places - 1)
            first = stream.start + place
            batch["number"][row] = which * _STREAM_STRIDE + first + np.arange(length)
            while done < length:
                number, place = divmod(first + done, self.chunk)
                taken = min(length - done, self.chunk - place)
                for key, values in stream.chunks[
                    number - stream.start // self.chunk
                ].arrays.items():
                    batch[key][row, done : done + taken] = values[place : place + taken]
                done += taken
        return batch

    def save(self, folder: Path) -> None:
        """A folder that stands alone. A chunk that an earlier one holds is linked, not written."""
        folder.mkdir(parents=True, exist_ok=True)
        for index, stream in enumerate(self._streams.values()):
            for number, chunk in enumerate(stream.chunks, stream.start // self.chunk):
                filled = min(self.chunk, stream.stop - number * self.chunk)
                path = folder / f"{index}-{number}.npz"
                if not chunk.link(path):
                    _write(path, {key: values[:filled] for key, values in chunk.arrays.items()})
                if filled == self.chunk:
                    chunk.remember(path)
        spans = {name: [stream.start, stream.stop] for name, stream in self._streams.items()}
        names = {key for s in self._streams.values() for chunk in s.chunks for key in chunk.arrays}
        index_record = {"chunk": self.chunk, "streams": spans, "arrays": sorted(names)}
        write_json(folder / _INDEX, index_record, sealed=True)

    def moved(self, old: Path, new: Path) -> None:
        """Follow a saved folder that was renamed."""
        for stream in self._streams.values():
            for chunk in stream.chunks:
                if chunk.saved and chunk.saved.is_relative_to(old):
                    chunk.saved = new / chunk.saved.relative_to(old)

    def load(self, folder: Path, salvage: bool = False) -> int:
        """Replace the contents with a saved folder's.

        To salvage is to leave out the steps of damaged files, whose count is returned. What
        follows a gap begins an episode.
        """
        stored = read_json(folder / _INDEX)
        self.chunk, streams = stored["chunk"], {}
        for index, (name, (start, stop)) in enumerate(stored["streams"].items()):
            stream, after_gap = _Stream(), False
            for number in range(start // self.chunk, -(-stop // self.chunk)):
                path, first = folder / f"{index}-{number}.npz", number * self.chunk
                try:
                    steps = _read(path, stored.get("arrays", ()))
                except DamagedError:
                    if not salvage:
                        raise
                    after_gap = True
                    continue
                if not stream.chunks:
                    stream.start, stream.stop = max(start, first), first
                filled = len(steps["first"])
                stream.chunks.append(chunk := _Chunk(self._room_for(steps)))
                for key, values in steps.items():
                    chunk.arrays[key][:filled] = values
                if after_gap:
                    chunk.arrays["first"][0] = True
                elif filled == self.chunk:
                    chunk.remember(path)
                stream.stop, after_gap = stream.stop + filled, False
            streams[name] = stream
        self._streams = streams
        return sum(stop - start for start, stop in stored["streams"].values()) - len(self)

    def get_state(self) -> dict[str, Any]:
        """Plain containers. Full chunks are shared, since they never change."""
        return {
            name: (s.start, s.stop, _own_tail([chunk.arrays for chunk in s.chunks]))
            for name, s in self._streams.items()
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._streams = {
            name: _Stream(start, stop, deque(map(_Chunk, _own_tail(chunks))))
            for name, (start, stop, chunks) in state.items()
        }

    def _room_for(self, steps: Mapping[str, NDArray]) -> Steps:
        return {k: np.zeros((self.chunk, *v.shape[1:]), v.dtype) for k, v in steps.items()}

    def _forget(self, excess: int) -> None:
        """Drop the oldest steps of the longest streams."""
        for _ in range(excess):
            stream = max(self._streams.values(), key=lambda s: s.stop - s.start)
            stream.start += 1
            if stream.start % self.chunk == 0:
                stream.chunks.popleft()


def _own_tail(chunks: list[Steps]) -> list[Steps]:
    return chunks[:-1] + [{key: v.copy() for key, v in tail.items()} for tail in chunks[-1:]]


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _write(path: Path, steps: Steps) -> None:
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for key, values in steps.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, values)
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path, names: Iterable[str]) -> Steps:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            # No checksum covers the archive's list of names.
            return {name: archive[name] for name in (*archive, *(set(names) - {*archive}))}
    except MemoryError:
        raise
    except Exception:  # zipfile, zlib and NumPy's header parser share no narrower base
        raise DamagedError(f"{path}: is missing or damaged. Restore it from a copy") from None
