"""The colour distraction: every material strays from its own colour."""

import numpy as np
from numpy.typing import NDArray

_STEP_STD = 0.03


class DriftingColours:
    """Edits `rgb`, a view of the model's material colours, within the originals +- `scale`."""

    def __init__(self, rgb: NDArray, scale: float) -> None:
        self._rgb = rgb
        self._low = np.clip(rgb - scale, 0, 1)
        self._high = np.clip(rgb + scale, 0, 1)
        self._std = _STEP_STD * scale

    def reset(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._rgb[:] = rng.uniform(self._low, self._high)

    def advance(self) -> None:
        moved = self._rgb + self._rng.normal(0, self._std, self._rgb.shape)
        self._rgb[:] = np.clip(moved, self._low, self._high)
