"""How a planning task looks: its colours, background and light. None of it touches the physics."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageOps

from swm_ray.envs.arguments import choice
from swm_ray.errors import InputError, suggest

FRAME = 224
MAX_BRIGHTNESS = 4.0

Colour = tuple[int, int, int]

_FAR_SIDE_GAIN = 0.4
_DOWN, _ACROSS = np.meshgrid(*[(np.arange(FRAME) + 0.5) / FRAME] * 2, indexing="ij")
_DISTANCE_FROM = {"left": _ACROSS, "right": 1 - _ACROSS, "top": _DOWN, "bottom": 1 - _DOWN}


def _two_tones(which: NDArray, first: Colour, second: Colour) -> NDArray[np.uint8]:
    return np.array([first, second], np.uint8)[which.astype(int) % 2]


def _clouds() -> NDArray[np.uint8]:
    # RandomState's stream is frozen, and Generator's may change between NumPy's releases.
    coarse = np.random.RandomState(0).randint(90, 256, (8, 8, 3)).astype(np.uint8)
    return np.array(Image.fromarray(coarse).resize((FRAME, FRAME), Image.Resampling.BICUBIC))


PATTERNS: dict[str, Callable[[], NDArray[np.uint8]]] = {
    "chequer": lambda: _two_tones(
        np.floor(8 * _ACROSS) + np.floor(8 * _DOWN), (235, 235, 220), (150, 150, 140)
    ),
    "stripes": lambda: _two_tones(7 * (_ACROSS + _DOWN), (240, 225, 170), (140, 185, 200)),
    "clouds": _clouds,
}


class Look:
    """The checked `colours`, `background` and `light` arguments of a task.

    `palette` holds the task's objects and their published colours.
    """

    def __init__(
        self, palette: Mapping[str, Colour], colours: object, background: object, light: object
    ) -> None:
        changed = _entries("colours", colours, palette)
        self.colours = dict(palette) | {
            name: _colour(f"colours.{name}", value) for name, value in changed.items()
        }
        self.background, self._background_name = _background(background)
        if isinstance(light, int | float):
            light = {"brightness": light}
        lamp = _entries("light", light, ("brightness", "tint", "side"))
        self._brightness = _brightness(lamp.get("brightness", 1.0))
        self._tint = _colour("light.tint", lamp.get("tint", "white"))
        self._side = choice("light.side", lamp["side"], _DISTANCE_FROM) if "side" in lamp else None

    def backdrop(self, side: int, published: Colour) -> NDArray[np.uint8]:
        """The background on a square canvas, or the published plain one."""
        if self.background is None:
            return np.full((side, side, 3), published, np.uint8)
        picture = Image.fromarray(self.background)
        return np.array(picture.resize((side, side), Image.Resampling.BILINEAR))

    def lit(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self._gain is None:
            return frame
        return np.minimum(frame * self._gain + 0.5, 255).astype(np.uint8)

    def describe(self) -> dict[str, Any]:
        """JSON that is equal for equal looks, however they were spelled."""
        return {
            "colours": {name: _hex(colour) for name, colour in self.colours.items()},
            "background": self._background_name,
            "light": {"brightness": self._brightness, "tint": _hex(self._tint), "side": self._side},
        }

    @cached_property
    def _gain(self) -> NDArray[np.float32] | None:
        gain = np.full((FRAME, FRAME, 3), self._brightness * np.array(self._tint) / 255)
        if self._side:
            gain *= 1 - (1 - _FAR_SIDE_GAIN) * _DISTANCE_FROM[self._side][..., None]
        return None if (gain == 1).all() else gain.astype(np.float32)


def _entries(name: str, value: object, known: Collection[str]) -> dict[str, object]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"{name}: {value!r} is not a mapping. Give any of {', '.join(known)}")
    entries = {choice(f"key of {name}", key, known): entry for key, entry in value.items()}
    if len(entries) < len(value):
        raise InputError(f"{name}: {list(value)} names a key twice. Keep one")
    return entries


def _colour(name: str, value: object) -> Colour:
    channels = value
    if isinstance(value, str):
        try:
            channels = ImageColor.getrgb(value.replace(" ", ""))
        except ValueError:
            channels = None
    match channels:
        case [int(red), int(green), int(blue)] if all(
            0 <= channel <= 255 and not isinstance(channel, bool) for channel in (red, green, blue)
        ):
            return red, green, blue
    raise InputError(
        f"{name}: {value!r} is not a colour. Give a CSS name, '#rrggbb' in quotes, "
        "or three whole numbers from 0 to 255"
    )


def _brightness(value: object) -> float:
    if isinstance(value, int | float) and value is not True and 0 < value <= MAX_BRIGHTNESS:
        return float(value)
    raise InputError(
        f"light.brightness: {value!r} is not a number above 0 and up to {MAX_BRIGHTNESS:g}. "
        "Give one, where 1 is the published light"
    )


def _background(value: object) -> tuple[NDArray[np.uint8] | None, str | None]:
    """A picture of the frame's size, and a name that tells it from any other."""
    if value is None:
        return None, None
    if isinstance(value, Path) or (isinstance(value, str) and {".", "/"} & set(value)):
        picture = _read(Path(value).expanduser())
        return picture, f"image:{hashlib.sha256(picture.tobytes()).hexdigest()[:16]}"
    if isinstance(value, str) and not value.startswith("#"):
        word = value.replace(" ", "").lower()
        if word in PATTERNS:
            return PATTERNS[word](), word
        if word not in ImageColor.colormap:
            raise InputError(
                f"background: '{value}' is no pattern, colour or image file. "
                f"{suggest(word, PATTERNS)}"
            )
    colour = _colour("background", value)
    return np.full((FRAME, FRAME, 3), colour, np.uint8), _hex(colour)


def _read(path: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"background: cannot read '{path}' as an image: {error}. Give a PNG or JPEG file"
        ) from None
    return np.array(ImageOps.fit(upright, (FRAME, FRAME), Image.Resampling.BILINEAR))


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
