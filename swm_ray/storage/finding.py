"""What one analysis returns, and how that is stored."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError
from swm_ray.storage.bundle import open_member, read_bundle, write_bundle

_ARRAYS = "arrays.npz"


class UnavailableError(InputError):
    """The run lacks what an analysis needs. `analyse` skips it, and gives this as the reason."""


class Finding(NamedTuple):
    numbers: dict[str, Any]  # nested, as analysis.json holds them
    arrays: dict[str, NDArray]  # frames, maps and tables, which the report draws

    def save(self, path: AnyPath) -> None:
        with write_bundle(path) as draft:
            draft.facts["numbers"] = self.numbers
            np.savez_compressed(draft.folder / _ARRAYS, allow_pickle=False, **self.arrays)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        manifest = read_bundle(path)
        with open_member(path, _ARRAYS, manifest, np.load) as arrays:
            return cls(manifest["numbers"], dict(arrays))


def save_finding(path: AnyPath, analysis: Callable[[], Finding]) -> None:
    try:
        finding = analysis()
    except UnavailableError as error:
        finding = Finding({"skipped": str(error)}, {})
    finding.save(path)
