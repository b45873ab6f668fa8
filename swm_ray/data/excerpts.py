"""Pieces of held-out episodes that a run keeps, so that it evaluates without its data set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.data.episodes import EpisodeStore, Excerpt
from swm_ray.data.splits import WindowIndex
from swm_ray.errors import InputError
from swm_ray.seeds import derive_seed
from swm_ray.storage.files import DamagedError, remove_tree

_PIECES = 100
_PIECE_STEPS = 15  # model steps, which leaves room for a longer horizon later


def keep_excerpts(
    root: AnyPath,
    episodes: EpisodeStore,
    held_out: NDArray[np.bool_],
    frameskip: int,
    needs: Sequence[int],
    seed: int,
    sets: NDArray[np.str_] | None = None,
) -> None:
    """The pieces don't overlap, and hold one frame a model step.

    Those that last the model steps in `needs` are kept first. `sets` names each episode's data set,
    and the sets then take turns.
    """
    gap = frameskip // episodes.stride
    steps = max(_PIECE_STEPS, *needs)
    held = np.flatnonzero(held_out)
    lengths = episodes.lengths
    pieces = [(n, first) for n in held for first in range(0, lengths[n] - gap, steps * gap)]
    rng = np.random.default_rng(derive_seed(seed, "excerpts"))
    rng.shuffle(pieces)
    if sets is not None:
        turns: dict[str, Iterator[int]] = defaultdict(count)
        pieces.sort(key=lambda piece: next(turns[sets[piece[0]]]))
    pieces.sort(key=lambda piece: [lengths[piece[0]] - piece[1] <= need * gap for need in needs])
    del pieces[_PIECES:]

    def read() -> Iterator[Excerpt]:
        for episode, first in pieces:
            yield episodes.excerpt(int(episode), slice(first, first + steps * gap + 1, gap))

    remove_tree(root)
    facts = {key: episodes.facts(0)[key] for key in ("action_bounds", "choices")}
    facts |= {"sets": [] if sets is None else [str(sets[episode]) for episode, _ in pieces]}
    store = EpisodeStore(root, [range(len(pieces))])
    store.write_episodes(0, read(), frame_stride=frameskip, **facts)


class Excerpts:
    """Every window of `steps` model steps in a run's pieces."""

    def __init__(self, root: AnyPath, steps: int, key: str) -> None:
        shards = [path.name for path in root.glob("[0-9]*-[0-9]*")]
        if len(shards) != 1:
            raise DamagedError(f"{root}: is missing or damaged. Restore it from a copy")
        self.store = EpisodeStore(root, [range(int(shards[0].partition("-")[2]))])
        self.store.verify()
        lengths, self.steps = self.store.lengths, steps
        self._windows = WindowIndex.of(lengths, lengths > 0, steps + 1)
        if not self._windows.total:
            raise InputError(
                f"{key} asks for {steps * self.store.stride} steps, and the held-out pieces that "
                f"the run keeps have at most {(lengths.max() - 1) * self.store.stride}. Lower it"
            )

    def __len__(self) -> int:
        return self._windows.total

    def order(self, seed: int) -> NDArray[np.int64]:
        """A shuffle in which windows that don't overlap come first."""
        numbers = np.random.default_rng(seed).permutation(len(self))
        pieces, frames = self._windows.locate(numbers)
        offsets = frames - self.store.first_frames[pieces]
        return numbers[np.argsort(offsets % self.steps > 0, kind="stable")]

    def set_of(self, number: int) -> str | None:
        """The data set that a window is from, if there were several."""
        sets = self.store.facts(0).get("sets")
        return sets[int(self._windows.locate(np.array([number]))[0][0])] if sets else None

    def __getitem__(self, number: int) -> Excerpt:
        (piece,), (frame,) = self._windows.locate(np.array([number]))
        first = int(frame - self.store.first_frames[piece])
        return self.store.excerpt(int(piece), slice(first, first + self.steps + 1))
