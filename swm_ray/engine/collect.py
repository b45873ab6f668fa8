"""The stage `collect`, for any method with a `data` section: rollouts, or imported episodes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.cameras import Cameras, as_cameras
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.mixture import Mixture
from swm_ray.data.shards import cut
from swm_ray.data.splits import Shares, Split
from swm_ray.engine.context import Context
from swm_ray.engine.keys import StageKeys
from swm_ray.engine.method import Measured, Stage, StageInput
from swm_ray.envs.actions import Actions
from swm_ray.envs.frames import cameras_in
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import BoundCollector, CollectedEpisode, collect_episode
from swm_ray.envs.stillness import moves, require_moving_episodes
from swm_ray.errors import InputError
from swm_ray.storage.run_folder import RunFolder


@dataclass(frozen=True)
class Collect:
    config: Any
    episodes: EpisodeStore

    def collector(self, shape: WorkerSpec) -> BoundCollector:
        return BoundCollector(self.config.data.policy)

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        env, data, seed = build_env(self.config.env), self.config.data, self.config.seed
        actions, collector = Actions.of(env.action_space), self.collector(shape)

        def collect(shard: int) -> None:
            # Both are filled as the episodes are written, which is before the manifest is.
            events, played = Counter[str](), list[int]()

            def rollouts() -> Iterator[CollectedEpisode]:
                moved = False
                for index in self.episodes.spans[shard]:
                    yield (rollout := collect_episode(env, data, seed, index, collector))
                    events.update(rollout.events)
                    played.append(rollout.steps)
                    moved = moved or moves(rollout)
                if not moved:  # refused here, the shard never enters the cache
                    require_moving_episodes(env, data, seed)

            facts = _facts(collector.component.name, data.frame_stride, actions, cameras_in(env))
            self.episodes.write_episodes(shard, rollouts(), events=events, played=played, **facts)

        return collect


@dataclass(frozen=True)
class TakeRecorded:
    """A simulator's bounds replace the data's, so that every plan is legal there."""

    config: Any
    episodes: EpisodeStore

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        dataset, stride = recorded_data(self.config), self.config.data.frame_stride
        actions = recorded = Actions(dataset.action_bounds, dataset.choices)
        if self.config.env.entry_point:
            with build_env(self.config.env) as env:
                actions = Actions.of(env.action_space)
        formats = "+".join(dict.fromkeys(one.source for one in dataset.sets))
        facts = _facts(f"imported:{formats}", stride, actions, dataset.cameras)

        def take(shard: int) -> None:
            dataset.verify(span := self.episodes.spans[shard])
            kept = (dataset.excerpt(index, slice(None, None, stride)) for index in span)
            if recorded.choices != actions.choices:  # the data never took some of the actions
                kept = (
                    e._replace(actions=actions.rows(recorded.from_rows(e.actions))) for e in kept
                )
            self.episodes.write_episodes(shard, kept, events={}, played=[], **facts)

        return take


def _facts(collector: str, stride: int, actions: Actions, cameras: Cameras) -> dict[str, object]:
    return {
        "cameras": cameras,
        "collector": collector,
        "frame_stride": stride,
        "action_bounds": actions.bounds,
        "choices": actions.choices,
    }


def event_shares(episodes: EpisodeStore) -> dict[str, float]:
    """The share of the steps in which each event that the environment reports happened."""
    events, steps = Counter[str](), 0
    for facts in episodes.all_facts():
        events.update(facts["events"])
        steps += sum(facts["played"])
    return {name: count / steps for name, count in sorted(events.items())}


def episode_store(config: Any, cache: AnyPath, keys: StageKeys) -> EpisodeStore:
    spans = cut(config.data.first_episodes, config.data.shard_episodes)
    return EpisodeStore(cache / "episodes" / keys.lineage("collect"), spans)


def collected(context: Context) -> EpisodeStore:
    """The run's episodes. Stages ask for them as `context.once(collected)`."""
    store = episode_store(context.config, context.cache, context.keys)
    job = (TakeRecorded if context.config.data.path else Collect)(context.config, store)
    context.fill("collect", store, job, runs_model=False)
    return store


def held_out(run: RunFolder, config: Any) -> NDArray[np.bool_]:
    """Whether each episode is kept out of training."""
    split = Split(**run.finished["collect"].facts.get("split", {}))
    return split.held_out(config.data.episodes, config.data.holdout)


def run_cameras(run: RunFolder) -> Cameras:
    return as_cameras(run.finished["collect"].facts["dataset"].get("cameras", ()))


def set_names(run: RunFolder) -> NDArray[np.str_] | None:
    """The data set of each episode, if there are several."""
    facts = run.finished["collect"].facts
    names = [*facts["dataset"].get("sets", ())]
    return np.take(names, facts["split"]["origins"]) if names else None


def shares(run: RunFolder, config: Any) -> Shares | None:
    if len(config.data.weights) < 2:
        return None
    return Shares(np.array(run.finished["collect"].facts["split"]["origins"]), config.data.weights)


def recorded_data(config: Any) -> Mixture:
    return Mixture(config.data.paths, config.env.cameras)


def pictured_data(config: Any) -> Mixture:
    if not (data := recorded_data(config)).has_frames:
        raise InputError(f"{data.where} has no frames, which {config.method} needs. Try `dreamer`")
    return data


def recorded_digest(config: Any) -> str:
    return recorded_data(config).digest() if config.data.path else ""


def described(episodes: EpisodeStore, held: NDArray[np.bool_]) -> Measured:
    """The metrics and the fact `dataset` of the episodes so far."""
    names = dict.fromkeys(facts["collector"] for facts in episodes.all_facts())
    dataset = {
        "collector": ", then ".join(names),
        "hash": episodes.content_hash(),
        "episodes": (count := len(episodes.lengths)),
        "held_out_episodes": int(held[:count].sum()),
        "frames": int(episodes.lengths.sum()),
    }
    if episodes.cameras:
        dataset["cameras"] = episodes.cameras
    return {f"data/{name}": share for name, share in event_shares(episodes).items()}, dataset


def _collect(context: Context) -> Measured:
    episodes, data = context.once(collected), context.config.data
    recorded = recorded_data(context.config) if data.path else None
    split = recorded.split(data.episodes) if recorded else Split.of(episodes.digests())
    events, dataset = described(episodes, split.held_out(data.episodes, data.holdout))
    if recorded and split.origins:
        dataset["sets"] = recorded.names
    return events, {"device": "cpu", "split": split._asdict(), "dataset": dataset}


COLLECT = Stage(
    "collect",
    _collect,
    reads=("seed", "env", "data"),
    ignores=("env.name", "env.path", "data.path", "data.holdout", "data.weights"),
    budget="data.episodes",
    revision=2,
    cached=True,
    input=StageInput("data.path: the data set", lambda config, run: recorded_digest(config)),
)
