"""The second pass: a surveyed source's episodes, in the form that a store takes."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.episodes import Excerpt
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import as_rgb
from swm_ray.data.importers.source import Column, Source, blame
from swm_ray.data.importers.steps import column, read_steps
from swm_ray.data.importers.survey import Survey
from swm_ray.errors import InputError


class Conversion:
    def __init__(
        self, found: Survey, options: ImportOptions, advance: Callable[[int], None]
    ) -> None:
        self._found, self._options, self._advance = found, options, advance
        self._shape: tuple[int, ...] | None = None
        self._floats: bool | None = None
        self.frames = 0

    def episodes(self, source: Source) -> Generator[Excerpt, None, None]:
        keys = self._found.keys
        with closing(source.recordings()) as recordings:
            for name, columns, _ in recordings:
                with blame(name):
                    pictures = column(columns, keys.image)
                    if pictures.length < 2:
                        continue
                    steps = read_steps(columns, keys, self._options.dummy_action)
                    actions = self._found.space.encode(steps.actions)
                yield Excerpt(self._frames(name, pictures), steps.proprio, steps.states, actions)

    def _frames(self, name: str, pictures: Column) -> Iterator[NDArray[np.uint8]]:
        count = 0
        with blame(name):
            for frame in (frame for block in pictures.blocks() for frame in block):
                with blame(f"{name}: frame {count}"):
                    converted = self._convert(frame)
                yield converted
                count, self.frames = count + 1, self.frames + 1
                self._advance(self.frames)
            if count != pictures.length:
                raise InputError(
                    f"gives {count} of its {pictures.length} frames, so it is cut short or "
                    "damaged. Copy it again, or remove the episode"
                )

    def _convert(self, frame: NDArray) -> NDArray[np.uint8]:
        rgb = as_rgb(frame, self._found.scale, self._options.size)
        floats = frame.dtype.kind == "f"
        if self._floats not in (None, floats) and not self._options.pixel_range:
            raise InputError(
                f"has {frame.dtype} pixels, unlike earlier frames, so their scales may differ. "
                "Save them all in one type, or give their common --pixel-range"
            )
        self._floats = floats
        self._shape = self._shape or rgb.shape
        if rgb.shape != self._shape:
            raise InputError(
                f"is {rgb.shape[0]}x{rgb.shape[1]}, and earlier frames are "
                f"{self._shape[0]}x{self._shape[1]}. Give them one size with --size"
            )
        return rgb[..., ::-1] if self._options.bgr else rgb
