"""The second pass: a surveyed source's episodes, in the form that a store takes."""

import hashlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.episodes import Excerpt
from swm_ray.data.importers.frames import FrameReader
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Columns, Source, blame
from swm_ray.data.importers.steps import count_frames, read_outcomes, read_steps
from swm_ray.data.importers.survey import Survey


class Conversion:
    def __init__(
        self, found: Survey, options: ImportOptions, advance: Callable[[int], None]
    ) -> None:
        self._found, self._options, self._advance = found, options, advance
        self._reader = FrameReader(found.keys, found.scales, options)
        self.frames, self.outcomes = 0, hashlib.sha256()

    def episodes(self, source: Source) -> Generator[Excerpt, None, None]:
        keys, options = self._found.keys, self._options
        with closing(source.recordings()) as recordings:
            for number, (name, read, _) in enumerate(recordings):
                with blame(name):
                    if number in self._found.faults or count_frames(columns := read(), keys) < 2:
                        continue
                    steps = read_steps(columns, keys, options)
                    actions = self._found.space.encode(steps.actions)
                    outcomes = read_outcomes(columns, keys, options.dummy_action)
                self.outcomes.update(b"" if outcomes is None else outcomes.tobytes())
                yield Excerpt(self._frames(name, columns), *steps[1:3], actions, outcomes)

    def _frames(self, name: str, columns: Columns) -> Iterator[NDArray[np.uint8]]:
        for frame in self._reader.frames(name, columns):
            yield frame
            self.frames += 1
            self._advance(self.frames)
