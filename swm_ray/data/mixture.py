"""One imported data set or several, read as one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import (
    Cameras,
    described,
    joined_shape,
    one_frame,
    places_of,
    same_camera,
    separate_views,
)
from swm_ray.config.section import plain_name
from swm_ray.data.dataset import RECORD, Dataset
from swm_ray.data.episodes import Excerpt
from swm_ray.data.splits import Split, recordings
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.storage.files import read_json


class Mixture:
    """The sets' episodes are dealt out evenly, so that the first so many hold some of each.

    Frames show the named `cameras` alone, or else the first set's. A set with one camera serves
    any name but that of another set's other camera.
    """

    def __init__(self, paths: Sequence[str], cameras: Sequence[str] = ()) -> None:
        self.sets = [*map(Dataset.open, paths)]
        self.where = f"--data: {', '.join(paths)}"
        first, counts = self.sets[0], [one.episodes for one in self.sets]
        numbers = np.concatenate([*map(np.arange, counts)])
        self._order = np.argsort(numbers / np.repeat(counts, counts), kind="stable")
        self.origins = np.repeat(np.arange(len(counts)), counts)[self._order]
        self._numbers, self.episodes = numbers[self._order], sum(counts)
        names = cameras or [camera.name for camera in first.cameras]
        self._views = [
            places_of(f"--data: {one.path}", names, one.cameras) if one.cameras else []
            for one in self.sets
        ]
        self.cameras, self.frame_shape = self._shown(0)
        if len(names) > 1 and not self.cameras:
            raise InputError(f"--data: {first.path} has one camera, and env.camera names several")
        self.has_frames, self.doubts = bool(self.frame_shape[0]), list[str]()
        if len(names) <= 1 and self.has_frames:
            self._check_lone_cameras(names)
        for number, other in enumerate(self.sets[1:], 1):
            pairs = zip(self._facts(0), self._facts(number), strict=True)
            if differences := [f"{theirs}, not {ours}" for ours, theirs in pairs if ours != theirs]:
                raise InputError(
                    f"--data: {other.path} does not fit {first.path}. It has "
                    f"{'; '.join(differences)}. Import them alike, or train on them apart"
                )

    def _check_lone_cameras(self, named: Sequence[str]) -> None:
        """`image` and `pixels` may be one camera, so another name alone is only a doubt."""
        known = [camera.name for one in self.sets for camera in one.cameras]
        for one in (one for one in self.sets if not one.cameras):
            own = read_json(one.path / RECORD)["keys"]["image"]
            named = named or [own]
            if not same_camera(own, named[0]):
                fault = f"--data: {one.path} has the camera '{own}', not '{named[0]}'"
                if any(same_camera(own, name) for name in known):
                    raise InputError(fault)
                self.doubts.append(f"warning: {fault}. They are taken for the same view")

    @cached_property
    def names(self) -> list[str]:
        """For metrics, so they differ."""
        plain = [plain_name(one.name).replace("+", "-") for one in self.sets]
        return [name + f"-{n + 1}" * (plain.count(name) > 1) for n, name in enumerate(plain)]

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.concatenate([one.store.lengths for one in self.sets])[self._order]

    @cached_property
    def choices(self) -> list[int] | None:
        seen = [choice for one in self.sets for choice in one.choices or ()]
        return [*range(min(seen), max(seen) + 1)] if seen else None

    @property
    def action_bounds(self) -> list[list[float]]:
        if self.choices:
            return [[end] * len(self.choices) for end in (0.0, 1.0)]
        lows, highs = np.array([one.action_bounds for one in self.sets]).swapaxes(0, 1)
        return [lows.min(axis=0).tolist(), highs.max(axis=0).tolist()]

    def width(self, role: str) -> int:
        """Of the `proprio` or the `state`, which are left out where the sets' differ."""
        widths = {getattr(one, f"{role}_width") for one in self.sets}
        return widths.pop() if len(widths) == 1 else 0

    def digest(self) -> str:
        parts = []
        for one in self.sets:
            marked = [one.validation] if one.validation else []
            parts += [one.hash, one.action_bounds, one.choices, *marked, *one.cameras]
        return digest(*parts)

    def verify(self, episodes: range | None = None) -> None:
        for origin, one in enumerate(self.sets):
            if episodes is None:
                one.verify()
            elif len(own := self._numbers[episodes][self.origins[episodes] == origin]):
                one.store.verify(range(own[0], own[-1] + 1))

    def excerpt(self, episode: int, kept: slice = slice(None)) -> Excerpt:
        dataset, views = self.sets[origin := self.origins[episode]], self._views[origin]
        frames, proprio, states, actions, _ = dataset.store.excerpt(self._numbers[episode], kept)
        if views != [*range(len(dataset.cameras))]:
            apart = (separate_views(frame, dataset.cameras) for frame in frames)
            frames = (one_frame([each[view] for view in views]) for each in apart)
        if dataset.choices and self.choices:
            before = dataset.choices[0] - self.choices[0]
            actions = np.pad(actions, [(0, 0), (before, self.choices[-1] - dataset.choices[-1])])
        numbers = proprio[:, : self.width("proprio")], states[:, : self.width("state")]
        return Excerpt(frames, *numbers, actions)

    def outcomes(self, episode: int) -> NDArray[np.float32] | None:
        return self.sets[self.origins[episode]].store.outcomes(self._numbers[episode])

    def split(self, episodes: int) -> Split:
        """Of the first so many."""
        marks = [np.isin(np.arange(one.episodes), one.validation) for one in self.sets]
        validation = np.flatnonzero(np.concatenate(marks)[self._order]).tolist()
        split = Split.of(recordings(self._frame_ids[:episodes]), validation)
        return split._replace(origins=self.origins[:episodes].tolist() * (len(self.sets) > 1))

    @cached_property
    def _frame_ids(self) -> list[list[int]]:
        ids = [episode for one in self.sets for episode in one.store.frame_ids()]
        return [ids[place] for place in self._order]

    def _shown(self, number: int) -> tuple[Cameras, list[int]]:
        dataset = self.sets[number]
        if not (cameras := tuple(dataset.cameras[view] for view in self._views[number])):
            return (), dataset.frame_shape
        return cameras if len(cameras) > 1 else (), [*joined_shape(cameras), 3]

    def _facts(self, number: int) -> list[str]:
        dataset, (cameras, shape) = self.sets[number], self._shown(number)
        if len(cameras) == len(self.cameras):  # the same cameras may go by longer names
            pairs = zip(cameras, self.cameras, strict=True)
            cameras = tuple(own._replace(name=first.name) for own, first in pairs)
        width = len(dataset.action_bounds[0])
        actions = "discrete actions" if dataset.choices else f"actions of {width} numbers"
        return [f"frames of {described(cameras, shape)}", actions]
