"""An episode's pictures as frames, which must be like those before them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, camera_names, cameras_of, one_frame
from swm_ray.data.importers.keys import Keys
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import PixelRange, as_rgb
from swm_ray.data.importers.source import Column, Columns, UnlikeError, blame
from swm_ray.data.importers.steps import column, count_frames
from swm_ray.errors import InputError


class FrameReader:
    def __init__(self, keys: Keys, scales: Sequence[PixelRange], options: ImportOptions) -> None:
        self._scales, self._options = dict(zip(keys.image, scales, strict=True)), options
        self._keys = keys
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._floats: dict[str, bool] = {}

    def frames(self, name: str, columns: Columns) -> Iterator[NDArray[np.uint8]]:
        with blame(name):
            if not self._scales:
                yield from np.empty((count_frames(columns, self._keys), 0, 0, 3), np.uint8)
            views = [self._views(name, key, column(columns, key)) for key in self._scales]
            yield from map(one_frame, zip(*views, strict=True))

    def cameras(self, name: str, columns: Columns) -> Cameras:
        if len(self._scales) <= 1:
            return ()
        firsts = (next(self._views(name, key, columns[key])) for key in self._scales)
        names = camera_names("--image", self._options.image)
        return cameras_of(dict(zip(names, firsts, strict=True)))

    def _views(self, name: str, key: str, pictures: Column) -> Iterator[NDArray[np.uint8]]:
        count, whose = 0, f" of '{key}'" * (len(self._scales) > 1)
        for picture in (picture for block in pictures.blocks() for picture in block):
            with blame(f"{name}: frame {count}{whose}"):
                converted = self._convert(key, picture)
            yield converted
            count += 1
        if count != pictures.length:
            raise InputError(
                f"gives {count} of its {pictures.length} frames{whose}, so it is cut short or "
                "damaged. Copy it again, or remove the episode"
            )

    def _convert(self, key: str, picture: NDArray) -> NDArray[np.uint8]:
        rgb, floats = (
            as_rgb(picture, self._scales[key], self._options.size),
            picture.dtype.kind == "f",
        )
        if self._floats.setdefault(key, floats) != floats and not self._options.pixel_range:
            raise UnlikeError(
                f"has {picture.dtype} pixels, unlike earlier frames, so their scales may differ. "
                "Save them all in one type, or give their common --pixel-range"
            )
        if (shape := self._shapes.setdefault(key, rgb.shape)) != rgb.shape:
            raise UnlikeError(
                f"is {rgb.shape[0]}x{rgb.shape[1]}, and earlier frames are "
                f"{shape[0]}x{shape[1]}. Give them one size with --size"
            )
        return rgb[..., ::-1] if self._options.bgr else rgb
