"""What an imported data set holds, and what in it would spoil training."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, separate_views
from swm_ray.data.dataset import Dataset
from swm_ray.data.episodes import EpisodeStore
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.files import DamagedError

_FLAT = 2  # levels that a frame of one colour may vary by, after lossy compression
_FROZEN_SHARE, _FROZEN_FRAMES = 0.5, 10  # an agent against a wall repeats a few frames
_FEW_STARTS = 8  # episodes, below which equal first actions are no evidence
_ARRAYS = ("actions", "proprio", "states")

_MESSAGES = {
    "damaged": "stored in a shard that is missing or altered. Import the data again",
    "short": "fewer than {needed} frames, which a training window needs. Lower "
    "dynamics.frameskip or dynamics.history to train on them",
    "blank": "frames of one colour. Check the camera, and --pixel-range",
    "frozen": "one frame repeats for over half the episode. Check the camera",
    "duplicate": "equal to an earlier episode, so it counts twice. Remove the copies",
    "out_of_bounds": "actions outside the declared bounds, which plans never leave",
}


class Fault(NamedTuple):
    kind: str
    message: str
    episodes: list[int]  # empty for a fault of the whole


class Spread(NamedTuple):
    """A number for each dimension."""

    low: list[float]
    high: list[float]
    mean: list[float]
    std: list[float]


class Inspection(NamedTuple):
    lengths: dict[int, int]  # frames in each episode that can be read
    ranges: dict[str, Spread]
    pixels: list[int] | None  # the lowest and the highest
    faults: list[Fault]
    blank_steps: dict[int, int]  # by episode, its first blank frame
    twins: list[list[int]]  # each group of equal episodes


class _Moments:
    def __init__(self) -> None:
        self._count = 0
        self._low, self._high = np.array(np.inf), np.array(-np.inf)
        self._mean = self._squares = np.array(0.0)

    def add(self, rows: NDArray) -> None:
        rows = rows.astype(np.float64)
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        before = rows - self._mean
        self._count += len(rows)
        self._mean = self._mean + before.sum(0) / self._count
        self._squares = self._squares + (before * (rows - self._mean)).sum(0)

    def spread(self) -> Spread:
        deviation = np.sqrt(self._squares.clip(0) / self._count)
        return Spread(*(part.tolist() for part in (self._low, self._high, self._mean, deviation)))


def shard_alone(dataset: Dataset, episode: int) -> tuple[EpisodeStore, int]:
    """A store that opens no other shard, which may be damaged, and the episode's number in it."""
    shard, number = divmod(episode, dataset.shard_episodes)
    return _OneShard(dataset.store.root, [dataset.store.spans[shard]]), number


class _OneShard(EpisodeStore):
    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return self.array(0, "lengths")


def inspect(dataset: Dataset, needed: int, advance: Callable[[int], None]) -> Inspection:
    """Reads every frame. `needed` is the frames that a training window spans."""
    lengths: dict[int, int] = {}
    blank_steps: dict[int, int] = {}
    faulty: dict[str, list[int]] = defaultdict(list)
    moments: dict[str, _Moments] = defaultdict(_Moments)
    equals: dict[str, list[int]] = defaultdict(list)
    firsts: set[bytes] = set()
    seconds: set[bytes] = set()
    darkest, brightest = 255, 0
    low, high = np.array(dataset.action_bounds, np.float32)
    for shard, span in enumerate(dataset.store.spans):
        try:
            digests = read_bundle(dataset.store.path(shard))["digests"]
        except DamagedError:
            faulty["damaged"] += span
            continue
        store, _ = shard_alone(dataset, span.start)
        for number, episode in enumerate(span):
            stored = store.excerpt(number)
            lengths[episode] = length = len(stored.proprio)
            for name in _ARRAYS if length > 1 else ():
                moments[name].add(getattr(stored, name))
            looks = _look(stored.frames if dataset.frame_shape[0] else (), dataset.cameras)
            darkest, brightest = min(darkest, looks.darkest), max(brightest, looks.brightest)
            if looks.blank is not None:
                blank_steps[episode] = looks.blank
            equals[digests[number]].append(episode)
            found = {
                "short": length < needed,
                "blank": episode in blank_steps,
                "frozen": looks.still == length
                or (looks.still > _FROZEN_SHARE * length and looks.still >= _FROZEN_FRAMES),
                "duplicate": len(equals[digests[number]]) > 1,
                "out_of_bounds": ((stored.actions < low) | (stored.actions > high)).any(),
            }
            for kind in filter(found.get, found):
                faulty[kind].append(episode)
            firsts.update(action.tobytes() for action in stored.actions[:1])
            seconds.update(action.tobytes() for action in stored.actions[1:2])
            advance(episode + 1)
    ranges = {name: tally.spread() for name, tally in moments.items()}
    faults = [
        Fault(kind, message.format(needed=needed), faulty[kind])
        for kind, message in _MESSAGES.items()
        if kind in faulty
    ]
    faults += _unvaried(dataset, ranges)
    if len(lengths) >= _FEW_STARTS and len(firsts) == 1 < len(seconds):
        message = (
            "every episode starts with the same action. If that is a placeholder, the actions are "
            "a step late: import with --dummy-action first"
        )
        faults.append(Fault("late_actions", message, []))
    pixels = [darkest, brightest] if darkest <= brightest else None
    twins = [group for group in equals.values() if len(group) > 1]
    return Inspection(lengths, ranges, pixels, faults, blank_steps, twins)


class _Looks(NamedTuple):
    darkest: int
    brightest: int
    blank: int | None  # the first such frame
    still: int  # the longest run of equal frames


def _look(frames: Iterable[NDArray[np.uint8]], cameras: Cameras) -> _Looks:
    """One camera that is blank or still counts, whatever the others show."""
    darkest, brightest, blank, still = 255, 0, None, 0
    runs: dict[int, tuple[NDArray, int]] = {}
    for step, frame in enumerate(frames):
        for camera, view in enumerate(separate_views(frame, cameras)):
            previous, run = runs.get(camera, (view, 0))
            runs[camera] = view, (run := run + 1 if np.array_equal(view, previous) else 1)
            still, low, high = max(still, run), view.min(0).min(0), view.max(0).max(0)
            darkest, brightest = min(darkest, int(low.min())), max(brightest, int(high.max()))
            if blank is None and (high - low).max() <= _FLAT:
                blank = step
    return _Looks(darkest, brightest, blank, still)


def _unvaried(dataset: Dataset, ranges: dict[str, Spread]) -> Iterator[Fault]:
    for name, spread in ranges.items():
        if name == "actions" and dataset.choices:
            taken = zip(dataset.choices, spread.high, strict=True)
            if unused := [str(choice) for choice, high in taken if not high]:
                message = (
                    f"actions never taken, whose effect cannot be learned: {', '.join(unused)}"
                )
                yield Fault("unused_choices", message, [])
            if len(dataset.choices) > 1:
                continue
        ends = enumerate(zip(spread.low, spread.high, strict=True))
        if constant := [str(place) for place, (low, high) in ends if low == high]:
            message = f"dimensions of the {name} that never change: {', '.join(constant)}"
            yield Fault(f"constant_{name}", message, [])
