"""DINO-WM's released data: `wall_single`, `point_maze` and `pusht_noise`."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.importers.decoders.pickles import read_list, read_tensor
from swm_ray.data.importers.decoders.video import count_frames, read_frames
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import (
    Column,
    Columns,
    Recording,
    Recordings,
    Source,
    blame,
    files,
)
from swm_ray.errors import InputError
from swm_ray.log import notice

_PUSHT_ACTION_PIXELS = 100
_WALL_PLACES = {"door_locations.pth": 30, "wall_locations.pth": 32}


def read(path: Path, options: ImportOptions) -> Source:
    split = _Split(path)

    def recordings() -> Recordings:
        yield from map(split.recording, range(len(split.lengths)))

    # Wall's frames are floats from 0 to 255.
    return Source(recordings, len(split.lengths), pixel_range=(0, 255))


class _Split:
    """Arrays of [episodes, longest, width], padded, and a file of frames an episode."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pusht = any(
            (folder / name).exists() for name in ("rel_actions.pth", "velocities.pth")
        )
        lengths = self._listed_lengths()
        names = ("states", "rel_actions", "velocities") if self._pusht else ("states", "actions")
        self._arrays = {name: self._array(f"{name}.pth") for name in names}
        count, self._longest = self._arrays["states"].shape[:2]
        self.lengths = [self._longest] * count if lengths is None else lengths
        for name, array in self._arrays.items():
            if len(array) != len(self.lengths):
                raise InputError(
                    f"episode {min(len(array), len(self.lengths))}: {name}.pth in {folder.name} "
                    f"has {len(array)} episodes, and another file {len(self.lengths)}. "
                    "Copy the folder again"
                )
        self._frames = {
            int(number[1]): file
            for file in files(folder / "obses", (".pth", ".mp4"))
            if (number := re.fullmatch("episode_([0-9]+)", file.stem))
        }
        self._note_other_worlds()

    def recording(self, number: int) -> Recording:
        name = self._frames.get(number, f"{self._folder}: episode {number}")
        return Recording(str(name), partial(self._columns, number))

    def _columns(self, number: int) -> Columns:
        if number not in self._frames:
            raise InputError(
                f"has no obses/episode_{number:03d} file. Copy it, or stop before it with "
                "--episodes"
            )
        image = self._pictures(self._frames[number], length := self.lengths[number])
        rows = {key: np.array(array[number, :length]) for key, array in self._arrays.items()}
        if self._pusht:
            state = np.hstack([rows["states"], rows["velocities"]])
            proprio = np.hstack([rows["states"][:, :2], rows["velocities"]])
            action = rows["rel_actions"] / _PUSHT_ACTION_PIXELS
        else:
            state, proprio, action = rows["states"], rows["states"], rows["actions"]
        numbers = {"action": action, "proprio": proprio, "state": state}
        return {"image": image} | {key: Column.of(rows) for key, rows in numbers.items()}

    def _pictures(self, file: Path, length: int) -> Column:
        """The first `length` frames: Wall's files have one more than it has states."""
        if file.suffix.lower() == ".pth":
            frames = read_tensor(file)
            count, column = len(frames), Column.of(frames[:length])
        else:
            count = count_frames(file)
            column = Column(length, (), partial(_first_frames, file, length), "encoded")
        if not length <= count <= self._longest + 1:
            raise InputError(f"has {count} frames but {length} steps. Copy the data set again")
        return column

    def _array(self, name: str) -> NDArray:
        with blame(file := self._folder / name):
            if not file.is_file():
                raise InputError("is missing. Copy the whole folder")
            array = read_tensor(file)
            if array.ndim != 3:
                raise InputError(
                    f"has shape {list(array.shape)}, not [episodes, steps, width]. Copy it again"
                )
            return array

    def _listed_lengths(self) -> list[int] | None:
        """Wall has none, as its episodes are all of one length."""
        for name in ("seq_lengths.pkl", "seq_lengths.pth"):
            if (file := self._folder / name).exists():
                with blame(file):
                    listed = read_list(file) if file.suffix == ".pkl" else read_tensor(file).ravel()
                    for number in (n for n, length in enumerate(listed) if length < 0):
                        raise InputError(f"episode {number} has a negative length. Copy it again")
                    return [int(length) for length in listed]
        if self._pusht:
            raise InputError(
                f"{self._folder.name} has no seq_lengths.pkl to tell steps from padding. "
                "Copy the whole folder"
            )
        return None

    def _note_other_worlds(self) -> None:
        for name, place in _WALL_PLACES.items():
            if (file := self._folder / name).exists():
                with blame(file):
                    if (read_tensor(file) != place).any():
                        notice(f"{file}: is not always {place}, as it is in the `wall` environment")
        if (file := self._folder / "shapes.pkl").exists():
            with blame(file):
                if set(read_list(file)) - {"T"}:
                    notice(f"{file}: has blocks other than the `pusht` environment's T")


def _first_frames(file: Path, count: int) -> Iterator[NDArray]:
    return islice(read_frames(file), count)
