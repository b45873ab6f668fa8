"""A source's own split into episodes for training and for validation."""

import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from swm_ray.data.importers.source import Recordings, Source, entries
from swm_ray.errors import InputError

_TRAINING = {"train", "training"}
_VALIDATION = {"val", "valid", "validation"}
_TESTING = {"test", "testing", "eval", "evaluation"}


def held_out(names: Iterable[str]) -> set[str]:
    """Those of a source's files, groups or splits that are named as not for training."""
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in names}
    # A word that all names have, as in `valid_moves_3`, tells none apart.
    common = set.intersection(*words.values()) if words else set()
    words = {name: found - common for name, found in words.items()}
    # Away from a `train`, a `test` is as likely a first try with the recorder.
    trains = any(found & _TRAINING for found in words.values())
    marks = _VALIDATION | _TESTING if trains else _VALIDATION
    return {name for name, found in words.items() if found & marks}


def split_folders(path: Path) -> list[Path]:
    """Those for training first."""
    folders = [folder for folder in entries(path) if folder.is_dir()]
    kinds = _TRAINING, _VALIDATION, _TESTING
    return [folder for names in kinds for folder in folders if folder.name.lower() in names]


def joined(parts: dict[str, Source]) -> Source:
    """One source from a source a folder."""
    (name, first), *others = parts.items()
    for other, part in others:
        if part.choices != first.choices or not all(
            np.array_equal(ends, part.bounds.get(key, ())) for key, ends in first.bounds.items()
        ):
            raise InputError(f"{name} and {other} declare different spaces. Import them apart")
    validation = held_out(parts)

    def recordings() -> Recordings:
        for name, part in parts.items():
            with closing(part.recordings()) as found:
                for recording in found:
                    yield recording._replace(validation=True) if name in validation else recording

    episodes = sum(part.episodes for part in parts.values())
    return first._replace(recordings=recordings, episodes=episodes)
