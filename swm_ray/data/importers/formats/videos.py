"""Videos with a file of actions beside each, in one folder or in a folder an episode."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from swm_ray.data.importers.decoders.arrays import read_npy, read_npz
from swm_ray.data.importers.decoders.headers import HeaderJudge
from swm_ray.data.importers.decoders.tables import read_columns
from swm_ray.data.importers.decoders.video import count_frames, read_frames
from swm_ray.data.importers.detection import VIDEOS, video_folders
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Column, Recording, Recordings, Source, blame, files
from swm_ray.data.importers.splits import held_out
from swm_ray.errors import InputError
from swm_ray.log import notice

_SHEETS = (".csv", ".tsv", ".xlsx")
_TABLES = (".npy", ".npz", *_SHEETS)
_ROLE = re.compile(r"(.*)[._-](actions?|proprio|states?)", re.IGNORECASE)


class _Episode(NamedTuple):
    name: Path
    videos: dict[str, Path]
    tables: list[tuple[str, Path]]  # with the key that an `.npy` file's array gets


def read(path: Path, options: ImportOptions) -> Source:
    episodes = _side_by_side(path) if files(path, VIDEOS) else [*map(_folder, video_folders(path))]
    validation = held_out(episode.name.name for episode in episodes)
    sheets = defaultdict(list)
    for key, file in (table for episode in episodes for table in episode.tables):
        if file.suffix.lower() in _SHEETS:
            sheets[key].append(file)
    judges = {key: HeaderJudge(options.header, paths) for key, paths in sheets.items()}

    def recordings() -> Recordings:
        for episode in episodes:
            columns = partial(_columns, episode, judges)
            yield Recording(str(episode.name), columns, episode.name.name in validation)

    return Source(recordings, len(episodes))


def _side_by_side(path: Path) -> list[_Episode]:
    videos = files(path, VIDEOS)
    stems = {video.stem.lower() for video in videos}
    tables = defaultdict(list)
    for file in files(path if path.is_dir() else path.parent, _TABLES):
        named = None if file.stem.lower() in stems else _ROLE.fullmatch(file.stem)
        stem, key = named.groups() if named else (file.stem, "actions")
        tables[stem.lower()].append((key.lower(), file))
    if lone := [found[0][1].name for stem, found in tables.items() if stem not in stems]:
        notice(
            f"Files without a video, not imported: {', '.join(lone[:5])}{', ...' * (len(lone) > 5)}"
        )
    return [_Episode(video, {"video": video}, tables[video.stem.lower()]) for video in videos]


def _folder(folder: Path) -> _Episode:
    videos, tables = files(folder, VIDEOS), files(folder, _TABLES)
    cameras = {"video": videos[0]} if len(videos) == 1 else {video.stem: video for video in videos}
    keys = ["actions"] if len(tables) == 1 else [file.stem for file in tables]
    return _Episode(folder, cameras, list(zip(keys, tables, strict=True)))


def _columns(episode: _Episode, judges: dict[str, HeaderJudge]) -> dict[str, Column]:
    if not episode.tables:
        stem = "actions" if episode.name.is_dir() else episode.name.stem
        raise InputError(f"has no actions. Put them in {stem}.npy, .npz or .csv beside the video")
    columns = {
        key: Column(
            count_frames(video), (), partial(read_frames, video, square_pixels=True), "encoded"
        )
        for key, video in episode.videos.items()
    }
    frames = max(column.length for column in columns.values())
    for key, file in episode.tables:
        with blame(f"{episode.name}: {file.name}"):
            if file.suffix.lower() in _SHEETS:
                found = read_columns(file, key, frames, judges[key])
                pa.default_memory_pool().release_unused()  # or Arrow keeps the text's memory
            else:
                found = _arrays(key, file)
            for repeated in found.keys() & columns.keys():
                raise InputError(f"is the second file to give '{repeated}'. Remove one")
        columns |= found
    return columns


def _arrays(key: str, file: Path) -> dict[str, Column]:
    if file.suffix.lower() == ".npy":
        column = read_npy(file)
        return {} if column is None else {key: column}
    found = read_npz(file)
    # An array that has no name of its own takes the file's.
    return {key: found["arr_0"]} if list(found) == ["arr_0"] else found
