"""Clips that stand in for natural video: a camera pans over textured scenery while things pass.

Textures have the 1/f spectrum of natural images, and the scenery is a "dead leaves" pile of
shapes at all scales. A clip is a function of its number alone.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.seeds import derive_seed

_CANVAS = 256
_LEAVES = 260
_MOVERS = 7


class _Layer(NamedTuple):
    """A tile that repeats in both directions. Lengths are in its pixels, and times in frames."""

    rgba: NDArray
    velocity: NDArray
    sway: NDArray
    period: float


class GeneratedClip:
    def __init__(self, number: int) -> None:
        self.number, self.name = number, f"generated-{number:02d}"
        self.length = 50 + derive_seed(number, "clip length") % 51  # near DAVIS's lengths

    def read(self, index: int, side: int) -> dict[int, NDArray]:
        import cv2

        scenery, *movers = (_view(layer, index, side) for layer in _layers(self.number))
        for mover in movers:
            cover = mover[..., 3].astype(np.float32) / 255
            scenery = cv2.blendLinear(mover, scenery, cover, 1 - cover)
        return {index: cv2.cvtColor(scenery, cv2.COLOR_RGBA2RGB)}


def _view(layer: _Layer, time: int, side: int) -> NDArray:
    import cv2

    phase = 2 * math.pi * time / layer.period
    shift = layer.velocity * time + layer.sway * math.sin(phase)
    zoom = _CANVAS / side * (0.85 + 0.05 * math.cos(phase / 2))
    warp = np.column_stack([zoom * np.eye(2), shift + (_CANVAS - zoom * side) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(layer.rgba, warp, (side, side), flags=flags, borderMode=cv2.BORDER_WRAP)


@lru_cache(maxsize=16)
def _layers(number: int) -> list[_Layer]:
    rng = np.random.default_rng(derive_seed(number, "generated clip"))
    pan = rng.choice([-1, 1]) * np.array([rng.uniform(0.4, 2.0), rng.normal(0, 0.15)])
    layers = [_Layer(_scenery(rng), pan, rng.normal(0, 3, 2), rng.uniform(40, 90))]
    for _ in range(2):
        velocity = pan + rng.normal(0, [2.0, 0.6])
        layers.append(_Layer(_movers(rng), velocity, rng.normal(0, 5, 2), rng.uniform(15, 45)))
    return layers


def _scenery(rng: np.random.Generator) -> NDArray:
    """Regions such as sky, leaves and ground, each strewn with shapes in shades of its colour."""
    palette = _palette(rng, 4, saturation=0.07)
    height = np.cos(np.linspace(0, 2 * math.pi, _CANVAS) + rng.uniform(0, 2 * math.pi))[:, None]
    relief = _noise(rng, 1.9) + 1.5 * height
    rgb = palette[np.digitize(relief, np.quantile(relief, [0.25, 0.5, 0.75]))]
    regions = rgb.copy()
    radii = np.minimum(2.5 / np.sqrt(rng.uniform(1e-3, 1, _LEAVES)), 22)
    for radius in np.sort(radii)[::-1]:
        centre = rng.integers(_CANVAS, size=2)
        colour = regions[*centre] * rng.uniform(0.55, 1.35) + rng.normal(0, 0.03, 3)
        rgb[_blob(rng, centre, radius)] = colour
    return _textured(rng, rgb, np.ones((_CANVAS, _CANVAS)))


def _movers(rng: np.random.Generator) -> NDArray:
    rgb, alpha = np.zeros((_CANVAS, _CANVAS, 3)), np.zeros((_CANVAS, _CANVAS))
    for _ in range(_MOVERS):
        centre, radius = rng.integers(_CANVAS, size=2), rng.uniform(6, 15)
        colours = _palette(rng, 2, saturation=0.14)
        for _ in range(4):
            part = _blob(rng, centre + rng.normal(0, 0.6 * radius, 2).astype(int), radius)
            rgb[part], alpha[part] = rng.choice(colours), 1
    return _textured(rng, rgb, alpha)


def _palette(rng: np.random.Generator, colours: int, saturation: float) -> NDArray:
    """Colours outdoors vary most in brightness, then from blue to yellow, and least in green."""
    brightness = rng.permutation(np.linspace(0.25, 0.68, colours)) + rng.normal(0, 0.07, colours)
    warm, green = rng.normal([0.2, 0.2], 1, (colours, 2)).T * saturation
    tint = np.outer(warm, [1.0, 0.2, -1.2]) + np.outer(green, [-0.4, 0.5, -0.4])
    return np.clip(brightness[:, None] + tint, 0.03, 0.97)


def _blob(rng: np.random.Generator, centre: NDArray, radius: float) -> tuple[NDArray, NDArray]:
    """The rows and columns of a tilted ellipse, wrapped around the canvas."""
    reach = math.ceil(radius)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    angle, width = rng.uniform(0, math.pi), rng.uniform(0.3, 0.9)
    along = x * math.cos(angle) + y * math.sin(angle)
    across = y * math.cos(angle) - x * math.sin(angle)
    rows, columns = np.nonzero(along**2 + (across / width) ** 2 <= radius**2)
    return (rows + centre[0] - reach) % _CANVAS, (columns + centre[1] - reach) % _CANVAS


def _textured(rng: np.random.Generator, rgb: NDArray, alpha: NDArray) -> NDArray:
    light = np.exp(0.16 * _noise(rng, 1.15))[..., None]
    return (255 * np.clip(np.dstack([rgb * light, alpha]), 0, 1)).astype(np.uint8)


def _noise(rng: np.random.Generator, falloff: float) -> NDArray:
    """A periodic field of unit variance, whose amplitude falls as frequency ** -falloff."""
    frequency = np.hypot(np.fft.fftfreq(_CANVAS)[:, None], np.fft.rfftfreq(_CANVAS))
    frequency[0, 0] = math.inf
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(_CANVAS, _CANVAS))) / frequency**falloff)
    return field / field.std()
