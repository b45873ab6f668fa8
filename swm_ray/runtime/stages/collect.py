"""Training episodes, a shard at a time: rollouts, or the frames of an imported data set."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from swm_ray.config.swm import SwmConfig
from swm_ray.data.dataset import Dataset
from swm_ray.data.episodes import EpisodeStore
from swm_ray.envs.actions import Actions
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import Rollout, collect_episode
from swm_ray.envs.stillness import moves, require_moving_episodes
from swm_ray.runtime.resources import Shape


@dataclass(frozen=True)
class Collect:
    config: SwmConfig
    episodes: EpisodeStore

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        env, data, seed = build_env(self.config.env), self.config.data, self.config.seed
        actions = Actions.of(env.action_space)

        def collect(shard: int) -> None:
            # Both are filled as the episodes are written, which is before the manifest is.
            events, played = Counter[str](), list[int]()

            def rollouts() -> Iterator[Rollout]:
                moved = False
                for index in self.episodes.spans[shard]:
                    yield (rollout := collect_episode(env, data, seed, index))
                    events.update(rollout.events)
                    played.append(rollout.steps)
                    moved = moved or moves(rollout)
                if not moved:  # refused here, the shard never enters the cache
                    require_moving_episodes(env, data, seed)

            facts = _facts(data.collector, data.frame_stride, actions)
            self.episodes.write_episodes(shard, rollouts(), events=events, played=played, **facts)

        return collect


@dataclass(frozen=True)
class TakeRecorded:
    """A simulator's bounds replace the data's, so that every plan is legal there."""

    config: SwmConfig
    episodes: EpisodeStore

    def prepare(self, shape: Shape) -> Callable[[int], None]:
        assert self.config.data.path
        dataset, stride = Dataset.open(self.config.data.path), self.config.data.frame_stride
        actions = recorded = Actions(dataset.action_bounds, dataset.choices)
        if self.config.env.entry_point:
            with build_env(self.config.env) as env:
                actions = Actions.of(env.action_space)
        facts = _facts(f"imported:{dataset.source}", stride, actions)

        def take(shard: int) -> None:
            span = self.episodes.spans[shard]
            dataset.store.verify(span)
            kept = (dataset.store.excerpt(index, slice(None, None, stride)) for index in span)
            if recorded.choices != actions.choices:  # the data never took some of the actions
                kept = (
                    e._replace(actions=actions.rows(recorded.from_rows(e.actions))) for e in kept
                )
            self.episodes.write_episodes(shard, kept, events={}, played=[], **facts)

        return take


def _facts(collector: str, stride: int, actions: Actions) -> dict[str, object]:
    return {
        "collector": collector,
        "frame_stride": stride,
        "action_bounds": actions.bounds,
        "choices": actions.choices,
    }


def event_shares(episodes: EpisodeStore) -> dict[str, float]:
    """The share of the steps in which each event that the environment reports happened."""
    events, steps = Counter[str](), 0
    for facts in map(episodes.facts, range(len(episodes.spans))):
        events.update(facts["events"])
        steps += sum(facts["played"])
    return {name: count / steps for name, count in sorted(events.items())}
