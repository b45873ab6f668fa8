"""Collecting one episode."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.components import Component
from swm_ray.config.data import DataConfig
from swm_ray.envs import moments
from swm_ray.envs.actions import Actions, is_choice
from swm_ray.envs.factories import Env
from swm_ray.envs.moments import Moment
from swm_ray.errors import InputError, RunError
from swm_ray.seeds import derive_seed


class CollectedEpisode(NamedTuple):
    """Action t follows frame t / stride. The last frame is the one after the last action."""

    frames: list[NDArray[np.uint8]]
    proprio: NDArray[np.float32]  # [frames, width], which may be zero
    states: NDArray[np.float32]  # [frames, width], likewise
    actions: NDArray[np.float32]  # [(frames - 1) stride, A]
    events: Counter[str]  # steps in which each happened
    steps: int  # those after the last kept frame included


class BoundCollector(NamedTuple):
    """A collector, with what it may ask for beyond the environment."""

    component: Component
    lent: Mapping[str, Any] = {}  # values for the parameters that it is offered


def reset_seed(seed: int, index: int) -> int:
    return derive_seed(seed, "reset", index) % 2**31


def play(
    env: Env,
    config: DataConfig,
    seed: int,
    index: int,
    look: bool = True,
    collector: BoundCollector | None = None,
) -> Iterator[tuple[Any, Moment]]:
    """Each moment of an episode, with the action that led to it.

    The episode depends on the seed and its index alone. An early end shortens it.
    """
    moment = moments.reset(env, reset_seed(seed, index))
    yield None, moment
    rng = np.random.default_rng(derive_seed(seed, "collector", index))
    component, lent = collector or BoundCollector(config.policy)
    lent = {**lent, "observation": lambda: {k: v.copy() for k, v in moment.observation.items()}}
    taken = {name: lent.get(name) for name in component.takes()}
    policy = component.bind()(env.action_space, lambda: moment.state.copy(), rng, **taken)
    for step in range(1, config.steps + 1):
        if (action := next(policy, None)) is None:
            return
        # The stored precision, so that replaying the store gives this very episode.
        action = np.array(action, np.float32) if env.action_space.shape else action
        if not _is_legal(action, env.action_space):
            raise InputError(
                f"{component.key}: '{component.name}' gave {action!r}, "
                f"which is not in {env.action_space}"
            )
        action = action if env.action_space.shape else int(action)
        is_kept = look and step % config.frame_stride == 0
        moment = moments.step(env, action, is_kept or "observation" in taken)
        yield action, moment
        if moment.ended:
            return


def _is_legal(action: Any, space: Any) -> bool:
    if not space.shape:
        return is_choice(space, action)
    low, high = np.float32(space.low), np.float32(space.high)
    return action.shape == space.shape and bool(((low <= action) & (action <= high)).all())


def collect_episode(
    env: Env, config: DataConfig, seed: int, index: int, collector: BoundCollector | None = None
) -> CollectedEpisode:
    stride, events = config.frame_stride, Counter[str]()
    kept, actions = [], []
    for step, (action, moment) in enumerate(play(env, config, seed, index, True, collector)):
        if step:
            actions.append(action)
            events.update({str(name): int(bool(flag)) for name, flag in moment.events.items()})
        if step % stride == 0:
            kept.append(moment)
    rollout = CollectedEpisode(
        *moments.observed(kept),
        Actions.of(env.action_space).rows(actions[: (len(kept) - 1) * stride]),
        events,
        len(actions),
    )
    if not all(np.isfinite(numbers).all() for numbers in (rollout.proprio, rollout.states)):
        raise RunError(f"episode {index}: the environment gave a state that is not finite")
    return rollout
