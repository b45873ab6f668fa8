"""The background distraction: a clip plays on the sky, back and forth."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from swm_ray.envs.distracting.clips import Clip, FrameCache

_SKYBOX = 2  # mjTEXTURE_SKYBOX
_MAX_SIDE = 800


def texture_side(size: int) -> int:
    """A 45 degree view spans 0.41 of a face of the sky, so this gives a pixel about one texel."""
    return min(_MAX_SIDE, 8 * math.ceil(2.5 * size / 8))


def bounce(position: int, length: int) -> int:
    """The frame at any position of a clip that reverses at its ends: 0 1 2 1 0 1 ..."""
    period = max(1, 2 * (length - 1))
    return min(position % period, -position % period)


class Background:
    """Create it before the first picture, because the GL context copies the texture's shape."""

    def __init__(self, physics: Any, clips: Sequence[Clip], size: int) -> None:
        self._physics, self._clips = physics, clips
        model = physics.model
        self._sky = int(np.flatnonzero(model.tex_type == _SKYBOX)[0])
        room = int(model.tex_width[self._sky] * model.tex_height[self._sky])
        side = min(texture_side(size), math.isqrt(room))
        # MuJoCo shows a square texture on all six faces.
        model.tex_width[self._sky] = model.tex_height[self._sky] = side
        start = model.tex_adr[self._sky]
        self._texture = model.tex_data[start : start + side * side * 3].reshape(side, side, 3)
        self._frames = FrameCache(side)
        self._shown: tuple[Clip, int] | None = None
        self.clip, self._position, self._direction = clips[0], 0, 1

    @property
    def frame(self) -> int:
        return bounce(self._position, self.clip.length)

    def reset(self, rng: np.random.Generator) -> None:
        self.clip = self._clips[int(rng.integers(len(self._clips)))]
        self._position = int(rng.integers(self.clip.length))
        self._direction = int(rng.choice([-1, 1]))

    def advance(self) -> None:
        self._position += self._direction

    def apply(self) -> None:
        """Frames that action repeat skips are neither decoded nor uploaded."""
        from mujoco import mjr_uploadTexture

        if self._shown == (self.clip, self.frame):
            return
        self._texture[:] = self._frames.get(self.clip, self.frame)
        contexts = self._physics.contexts
        with contexts.gl.make_current() as gl:
            gl.call(mjr_uploadTexture, self._physics.model.ptr, contexts.mujoco.ptr, self._sky)
        self._shown = (self.clip, self.frame)
