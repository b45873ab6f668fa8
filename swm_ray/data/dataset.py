"""An imported data set: a store of episodes, and the record that describes it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from swm_ray.buckets.path import AnyPath, Named, as_path
from swm_ray.cameras import Cameras, as_cameras
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import cut
from swm_ray.errors import InputError
from swm_ray.storage.files import DamagedError, read_json

RECORD = "dataset.json"
EPISODES = "episodes"


@dataclass(frozen=True)
class Dataset:
    path: AnyPath
    name: str
    source: str  # the format that it was read from
    episodes: int
    frames: int
    longest: int  # frames in the longest episode
    shard_episodes: int
    frame_shape: list[int]
    action_bounds: list[list[float]]  # lows, then highs
    choices: list[int] | None  # the discrete actions, which are stored one-hot
    proprio_width: int
    state_width: int
    hash: str
    validation: list[int]  # the episodes that the source itself keeps out of training, in order
    cameras: Cameras
    outcomes_hash: str | None  # of the rewards and terminations, if it has any

    @classmethod
    def open(cls, path: Named) -> Self:
        """Reads the record alone. `verify` says whether the shards are whole."""
        folder = as_path(path).absolute()
        if not (folder / RECORD).is_file():
            cause = f"has no {RECORD}" if folder.exists() else "does not exist"
            raise InputError(
                f"{path}: {cause}, so it is not an imported data set. "
                "Make one with `swm-ray dataset import SRC --out DIR`"
            )
        record: dict[str, Any] = {"validation": [], "outcomes_hash": None}
        record |= read_json(folder / RECORD)
        record["cameras"] = as_cameras(record.get("cameras", ()))
        names = [field.name for field in fields(cls) if field.name != "path"]
        if lacking := [name for name in names if name not in record]:
            raise DamagedError(f"{folder / RECORD}: lacks '{lacking[0]}'. Import the data again")
        return cls(folder, **{name: record[name] for name in names})

    @classmethod
    def of(cls, store: EpisodeStore, name: str) -> Self:
        """Episodes that a run collected."""
        facts, lengths = store.facts(0), store.lengths
        dataset = cls(
            path=store.root,
            name=name,
            source=facts["collector"],
            episodes=len(lengths),
            frames=int(lengths.sum()),
            longest=int(lengths.max()),
            shard_episodes=len(store.spans[0]),
            frame_shape=[*store.frame_shape],
            action_bounds=facts["action_bounds"],
            choices=facts["choices"],
            proprio_width=store.array(0, "proprio").shape[1],
            state_width=store.array(0, "states").shape[1],
            hash=store.content_hash(),
            validation=[],
            cameras=store.cameras,
            outcomes_hash=None,
        )
        vars(dataset)["store"] = store
        return dataset

    @cached_property
    def store(self) -> EpisodeStore:
        return EpisodeStore(self.path / EPISODES, cut(self.episodes, self.shard_episodes))

    def verify(self) -> None:
        self.store.verify()
        lengths = self.store.lengths
        found = self.store.content_hash(), lengths.sum(), lengths.max()
        if found != (self.hash, self.frames, self.longest):
            raise DamagedError(
                f"{self.path / RECORD}: describes other episodes than those beside it. "
                "Restore the data set from a copy"
            )
