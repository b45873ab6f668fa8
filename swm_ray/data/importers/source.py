"""What every format's reader gives: episodes of named columns, read only when asked for."""

import math
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError

_BLOCK_BYTES = 2**22

Kind = Literal["array", "encoded", "field", "text", "table", "part", "pickled"]


class Column(NamedTuple):
    """One value a step.

    `encoded` pictures come as uint8 RGB, and what is `pickled` cannot be read. A table with a
    header has a `field` for each column of numbers, and `text` for the others. One without is a
    `table`, with a `part` for each column.
    """

    length: int
    row: tuple[int, ...]
    blocks: Callable[[], Iterable[NDArray]]  # consecutive rows, a few megabytes at a time
    kind: Kind = "array"

    @classmethod
    def of(cls, array: NDArray) -> "Column":
        step = block_rows(array.shape[1:], array.itemsize)
        starts = range(0, len(array), step)
        return cls(len(array), array.shape[1:], lambda: (array[n : n + step] for n in starts))

    def whole(self) -> NDArray:
        blocks = list(self.blocks())
        return np.concatenate(blocks) if blocks else np.empty((0, *self.row))


Columns = Mapping[str, Column]


class Recording(NamedTuple):
    """An episode as the source has it. It can be read until the next one is asked for.

    Its own faults show in `read` or later, so that the others can be imported without it.
    """

    name: str
    read: Callable[[], Columns]
    validation: bool = False  # whether the source keeps it out of training


Recordings = Generator[Recording, None, None]


class Source(NamedTuple):
    """The recordings, which may be gone through again, and what the format declares of them."""

    recordings: Callable[[], Recordings]
    episodes: int
    bounds: Mapping[str, tuple[NDArray, NDArray]] = {}  # by key; infinite where there is none
    choices: Mapping[str, range] = {}
    pixel_range: tuple[float, float] | None = None


class BlamedError(InputError):
    """A refusal that names its file or episode already."""


class UnlikeError(InputError):
    """An episode differs from the first, and either may be the faulty one."""


@contextmanager
def blame(name: object) -> Iterator[None]:
    """Turns whatever goes wrong in reading `name` into a refusal that names it."""
    try:
        yield
    except (BlamedError, ImportError):
        raise
    except InputError as error:
        raise BlamedError(f"{name}: {error}") from error
    # Each decoder has errors of its own for damaged bytes, and they share no narrower base.
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        cause = (cause or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise BlamedError(
            f"{name}: cannot be read: {cause}. Copy or write it again, or leave it out"
        ) from None


def require_extra(module: str, extra: str) -> None:
    if not find_spec(module):
        raise InputError(f"is in the {extra} format. To read it: pip install 'swm_ray[{extra}]'")


def block_rows(row: tuple[int, ...], itemsize: int) -> int:
    return max(1, _BLOCK_BYTES // max(1, math.prod(row) * itemsize))


def numeric_order(name: object) -> tuple[list[str | int], str]:
    """A key that puts `episode_9` before `episode_10`."""
    parts = re.split(r"([0-9]+)", str(name).lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)


def entries(folder: Path) -> list[Path]:
    """In numeric order, without hidden ones such as the `._` files that macOS leaves."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted((path for path in found if not path.name.startswith(".")), key=numeric_order)


def files(path: Path, suffixes: Iterable[str]) -> list[Path]:
    """The file itself, or a folder's files, if they end in one of the suffixes."""
    found = entries(path) if path.is_dir() else [path]
    return [file for file in found if file.suffix.lower() in suffixes and not file.is_dir()]
