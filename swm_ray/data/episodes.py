"""The store of collected episodes: frames, actions, proprioception and true states."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, as_cameras
from swm_ray.data.shards import Store


class Episode(Protocol):
    """The frames are read once, so they may be decoded on the way. Widths may be zero."""

    @property
    def frames(self) -> Iterable[NDArray[np.uint8]]: ...
    @property
    def proprio(self) -> NDArray[np.float32]: ...  # [frames, width]
    @property
    def states(self) -> NDArray[np.float32]: ...  # [frames, width]
    @property
    def actions(self) -> NDArray[np.float32]: ...  # [(frames - 1) stride, A], one-hot if discrete


class Excerpt(NamedTuple):
    frames: Iterator[NDArray[np.uint8]]
    proprio: NDArray[np.float32]
    states: NDArray[np.float32]
    actions: NDArray[np.float32]
    outcomes: NDArray[np.float32] | None = None  # each action's reward, and 1 if it terminates


def pack_frame(frame: NDArray[np.uint8]) -> bytes:
    """Each frame is compressed alone, so that any one can be read without its neighbours."""
    return zlib.compress(frame.tobytes(), 1)


class EpisodeStore(Store):
    """A shard's span is its episodes. Stores of features share the spans and the frame numbers."""

    def write_episodes(self, shard: int, episodes: Iterable[Episode], **facts: Any) -> None:
        with self.write(shard) as writer:
            writer.facts.update(facts, digests=[])
            written = 0
            for episode in episodes:
                digest = hashlib.sha256()
                for frame in episode.frames:
                    shape = writer.facts.setdefault("frame_shape", frame.shape)
                    if frame.shape != shape or frame.dtype != np.uint8:
                        raise ValueError(
                            f"a frame is {frame.dtype} {frame.shape}, not uint8 {shape}"
                        )
                    digest.update(frame.tobytes())
                    packed = pack_frame(frame)
                    writer.append("pixels", np.frombuffer(packed, np.uint8))
                    writer.append("extents", np.array([[written, written + len(packed)]], np.int64))
                    written += len(packed)
                for name in ("proprio", "states", "actions"):
                    writer.append(name, getattr(episode, name))
                    digest.update(getattr(episode, name).tobytes())
                if (outcomes := getattr(episode, "outcomes", None)) is not None:
                    writer.append("outcomes", outcomes)
                writer.append("lengths", np.array([len(episode.proprio)], np.int64))
                writer.facts["digests"].append(digest.hexdigest())

    def frames(self, rows: Iterable[int]) -> NDArray[np.uint8]:
        """uint8 [N, height, width, 3], by frame numbers of the whole store."""
        starts = self.starts("extents")
        shards = ((int(np.searchsorted(starts, row, side="right")) - 1, row) for row in rows)
        return np.stack([self._frame(shard, row - starts[shard]) for shard, row in shards])

    def shard_frames(self, shard: int, batch: int) -> Iterator[NDArray[np.uint8]]:
        count = len(self.array(shard, "extents"))
        for first in range(0, count, batch):
            yield np.stack([self._frame(shard, n) for n in range(first, min(first + batch, count))])

    def excerpt(self, episode: int, kept: slice = slice(None)) -> Excerpt:
        """Some evenly spaced frames of an episode, with all the actions between them."""
        first = int(self.first_frames[episode])
        rows = np.arange(first, first + self.lengths[episode])[kept]
        # Each earlier episode has one frame, its last, that no action follows.
        steps = np.arange(*(rows[[0, -1]] - episode) * self.stride)
        return Excerpt(
            (self.frames([row])[0] for row in rows),
            self.gather("proprio", rows),
            self.gather("states", rows),
            self.gather("actions", steps),
        )

    def outcomes(self, episode: int) -> NDArray[np.float32] | None:
        """As in an `Excerpt`. Only an imported data set has any, if its source had rewards."""
        if "outcomes" not in self.facts(0)["rows"]:
            return None
        first = self.first_frames[episode] - episode
        return self.gather("outcomes", first + np.arange(self.lengths[episode] - 1))

    @cached_property
    def cameras(self) -> Cameras:
        return as_cameras(self.facts(0).get("cameras", ()))

    @cached_property
    def stride(self) -> int:
        """Actions between two stored frames."""
        return int(self.facts(0)["frame_stride"])

    @cached_property
    def first_frames(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """Frames in each episode."""
        return self.gather("lengths", np.arange(self.spans[-1].stop))

    @cached_property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(self.facts(0)["frame_shape"])

    def content_hash(self) -> str:
        """A hash of all but the outcomes, whatever the shards and compression."""
        return hashlib.sha256("".join(self.digests()).encode()).hexdigest()

    def digests(self) -> list[str]:
        """Of each episode's contents."""
        return [one for facts in self.all_facts() for one in facts["digests"]]

    def frame_ids(self) -> list[list[int]]:
        """For each episode, numbers that are equal where frames are."""
        ids = []
        for shard in range(len(self.spans)):
            pixels, extents = self.array(shard, "pixels"), self.array(shard, "extents").tolist()
            ids += [zlib.crc32(pixels[start:stop].data) for start, stop in extents]
        return [ids[at : at + n] for at, n in zip(self.first_frames, self.lengths, strict=True)]

    def _frame(self, shard: int, local: int) -> NDArray[np.uint8]:
        start, stop = self.array(shard, "extents")[local]
        raw = zlib.decompress(self.array(shard, "pixels")[start:stop].data)
        return np.frombuffer(raw, np.uint8).reshape(self.frame_shape)
