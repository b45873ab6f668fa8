"""Collecting one episode."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.swm import DataConfig
from swm_ray.envs.collectors import COLLECTORS
from swm_ray.envs.loading import Env
from swm_ray.errors import RunError
from swm_ray.seeds import derive_seed


class Rollout(NamedTuple):
    """Action t follows frame t / stride. The last frame is the one after the last action."""

    frames: list[NDArray[np.uint8]]
    proprio: NDArray[np.float32]  # [frames, width], which may be zero
    states: NDArray[np.float32]  # [frames, width]
    actions: NDArray[np.float32]  # [(frames - 1) stride, A]


def collect_episode(env: Env, config: DataConfig, seed: int, index: int) -> Rollout:
    """The episode depends on the seed and its index alone. An early end shortens it."""
    observation, info = env.reset(seed=derive_seed(seed, "reset", index) % 2**31)
    rng = np.random.default_rng(derive_seed(seed, "collector", index))
    space: Any = env.action_space
    policy = COLLECTORS[config.collector](space, lambda: info["state"], rng)

    def record() -> tuple[NDArray, ...]:
        # Copies, because an environment may draw into the same buffer at every step.
        numbers = (observation.get("proprio", ()), info["state"])
        return np.array(observation["image"]), *(np.array(n, np.float32).ravel() for n in numbers)

    kept, actions = [record()], []
    for step in range(1, config.steps + 1):
        actions.append(next(policy).astype(np.float32))
        observation, _, terminated, truncated, info = env.step(actions[-1].copy())
        if step % config.frame_stride == 0:
            kept.append(record())
        if terminated or truncated:
            break
    frames, proprio, states = zip(*kept, strict=True)
    taken = np.stack(actions)[: (len(kept) - 1) * config.frame_stride]
    rollout = Rollout(list(frames), np.stack(proprio), np.stack(states), taken)
    if not all(np.isfinite(numbers).all() for numbers in rollout[1:]):
        raise RunError(f"episode {index}: the environment gave a state that is not finite")
    return rollout
