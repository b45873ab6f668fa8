"""The space of a data set's actions, from what the source declares and what its episodes hold."""

import shlex
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.common import MAX_CHOICES
from swm_ray.data.importers.source import Source
from swm_ray.errors import InputError

_RISES = 8  # fewer in a row happen by chance


class ActionSpace(NamedTuple):
    low: list[float]
    high: list[float]
    choices: range | None

    def encode(self, actions: NDArray) -> NDArray[np.float32]:
        if self.choices is None or actions.shape[1] > 1:
            return actions.astype(np.float32)
        return (actions == np.array(self.choices)).astype(np.float32)


class ActionTally:
    """`unnamed` actions are a table's columns that no flag named, so one may be a clock."""

    def __init__(
        self, source: Source, keys: list[str], discrete: bool | None, unnamed: bool
    ) -> None:
        self._source, self._keys, self._discrete = source, keys, discrete
        self._declared = None
        if len(keys) == 1 and discrete is not False:
            self._declared = source.choices.get(keys[0])
        self._low, self._high = np.array(np.inf), np.array(-np.inf)
        self._integers = self._one_hot = True
        self._rising = self._counting = np.array(unnamed)
        self._rises, self._enough = np.array(0), 0

    def add(self, actions: NDArray) -> None:
        values = actions.astype(np.float64, copy=False)
        single = values.shape[1] == 1
        one_hot = not single and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()
        if self._discrete and not (one_hot or (single and (values % 1 == 0).all())):
            raise InputError(
                "its actions are neither one whole number a step nor one-hot, so they are not "
                "discrete. Drop --action-type"
            )
        if self._declared and len(outside := np.flatnonzero(~np.isin(values, self._declared))):
            raise InputError(
                f"action {values[outside[0], 0]:g} at step {outside[0]} is outside the declared "
                f"{self._declared[0]} to {self._declared[-1]}. Repair or remove the episode"
            )
        self._low = np.minimum(self._low, values.min(0))
        self._high = np.maximum(self._high, values.max(0))
        changes = np.diff(values, axis=0)
        self._rising = self._rising & (changes >= 0).all(0)
        self._counting = self._counting & (changes == 1).all(0)
        self._rises = self._rises + (changes > 0).sum(0)
        # A clock may tick slower than the frames. A gripper closes once or twice an episode.
        self._enough += min(3, len(changes))
        self._one_hot &= bool(one_hot)
        self._integers &= single and actions.dtype.kind in "biu"

    def _refuse_clocks(self) -> None:
        rises = self._rising & (self._rises >= max(_RISES, self._enough))
        if (clocks := rises | (self._counting & ~self._counting.all())).any():
            names = (
                self._keys if len(self._keys) == len(clocks) else [*map(str, range(len(clocks)))]
            )
            others = ",".join(np.array(names)[~clocks])
            raise InputError(
                f"column '{names[clocks.argmax()]}' of its tables only ever rises, as an index "
                "or a clock does. Name the columns of actions with --action"
                + (f", as in --action {shlex.quote(others)}" if others else "")
            )

    def space(self) -> ActionSpace:
        self._refuse_clocks()
        bounded = all(key in self._source.bounds for key in self._keys)
        discrete = self._discrete
        if discrete is None:
            discrete = bool(self._declared) or (not bounded and (self._integers or self._one_hot))
        if discrete:
            seen = range(int(self._low[0]), int(self._high[0]) + 1)
            choices = self._declared or (range(len(self._low)) if self._one_hot else seen)
            if choices.stop - choices.start > MAX_CHOICES:
                raise InputError(
                    f"its actions are whole numbers from {choices[0]} to {choices[-1]}, over the "
                    f"limit of {MAX_CHOICES} choices. For amounts, pass --action-type continuous"
                )
            return ActionSpace([0.0] * len(choices), [1.0] * len(choices), choices)
        ends = np.stack([self._low, self._high])
        if bounded:
            declared = np.hstack([np.stack(self._source.bounds[key]) for key in self._keys])
            ends = np.where(np.isfinite(declared), declared, ends)
        low, high = ends.astype(np.float32).tolist()
        return ActionSpace(low, high, None)
