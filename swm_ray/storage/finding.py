"""What one analysis returns, and how that is stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError
from swm_ray.storage.bundle import read_bundle, write_bundle

_ARRAYS = "arrays.npz"


class UnavailableError(InputError):
    """The run lacks what an analysis needs. `analyse` skips it, and gives this as the reason."""


class Finding(NamedTuple):
    numbers: dict[str, Any]  # nested, as analysis.json holds them
    arrays: dict[str, NDArray]  # frames, maps and tables, which the report draws

    def save(self, path: Path) -> None:
        with write_bundle(path) as draft:
            draft.facts["numbers"] = self.numbers
            np.savez_compressed(draft.folder / _ARRAYS, allow_pickle=False, **self.arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        numbers = read_bundle(path)["numbers"]
        with np.load(path / _ARRAYS) as arrays:
            return cls(numbers, dict(arrays))


def save_finding(path: Path, analysis: Callable[[], Finding]) -> None:
    try:
        finding = analysis()
    except UnavailableError as error:
        finding = Finding({"skipped": str(error)}, {})
    finding.save(path)
