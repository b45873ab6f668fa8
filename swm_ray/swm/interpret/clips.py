"""The sample that analyses read: clips of episodes, with one frame a model step."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.data.shards import Store
from swm_ray.storage.finding import UnavailableError

MASK_SIDE = 112

_SAME_PLACE = 0.5  # IoU of an object's masks in two clips, from which it counts as scenery

Rows = NDArray[np.int64]


class ClipWindows(NamedTuple):
    """Each row is the newest of `context` frames, and `steps` more follow it."""

    rows: Rows
    context: int
    steps: int

    def parts(self, size: int) -> Iterator["ClipWindows"]:
        for first in range(0, len(self.rows), size):
            yield self._replace(rows=self.rows[first : first + size])

    @property
    def seen(self) -> Rows:
        return self.rows[:, None] + np.arange(1 - self.context, 1)

    @property
    def later(self) -> Rows:
        return self.rows[:, None] + np.arange(1, self.steps + 1)


class Clips:
    """Frames are numbered through all clips. Only held-out clips have `inputs` and `masks`."""

    def __init__(self, store: Store) -> None:
        self.store, self.facts = store, store.facts(0)
        self.rows: Rows = np.arange(store.starts("places")[-1])
        # Of each frame: its episode, and the model steps of its clip before and after it.
        self.episodes, self.before, self.after = self.read("places", self.rows).T

    def read(self, name: str, rows: Rows) -> NDArray:
        return self.store.gather(name, rows)

    @cached_property
    def states(self) -> NDArray[np.float32]:
        return self.read("states", self.rows)

    def shuffled(self, most: int | None = None, allowed: NDArray[np.bool_] | None = None) -> Rows:
        rows = self.rows if allowed is None else self.rows[allowed]
        return np.random.default_rng(0).permutation(rows)[:most]

    def windows(self, context: int, steps: int, most: int) -> ClipWindows:
        """In random order. Where no clip is long enough, they are as long as can be."""
        longest = int(self.after.max())
        if not longest:
            raise UnavailableError("no sampled episode lasts a model step")
        context = min(context, longest)
        steps = min(steps, longest + 1 - context)
        allowed = (self.before >= context - 1) & (self.after >= steps)
        return ClipWindows(self.shuffled(most, allowed), context, steps)

    def masks(self, rows: Rows) -> NDArray[np.bool_]:
        """Of the objects that move: [N, objects, MASK_SIDE, MASK_SIDE]."""
        return self._masks(rows)[:, list(self.moving.values())]

    @cached_property
    def moving(self) -> dict[str, int]:
        """The objects that are seldom in the same place in two frames, with their numbers."""
        if not self.facts["objects"]:
            return {}
        masks = self._masks(self.shuffled(256))
        others = np.roll(masks, 1, axis=0)
        both, either = (
            (join(masks, others)).sum(axis=(0, 2, 3)) for join in (np.minimum, np.maximum)
        )
        moves = both < _SAME_PLACE * either
        return {name: n for n, name in enumerate(self.facts["objects"]) if moves[n]}

    @property
    def without_masks(self) -> str | None:
        """Why there are none, if so."""
        return None if self.moving else self.facts["no_masks"] or "no object of `masks()` moves"

    def _masks(self, rows: Rows) -> NDArray[np.bool_]:
        return np.unpackbits(self.read("masks", rows), axis=-1).astype(bool)
