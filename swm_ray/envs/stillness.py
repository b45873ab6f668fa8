"""Frames that never change come from a dead renderer or camera, and teach a model nothing."""

import numpy as np

from swm_ray.config.data import DataConfig
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import hook
from swm_ray.envs.rollouts import CollectedEpisode, collect_episode
from swm_ray.envs.stream import Stream
from swm_ray.errors import InputError

_EPISODES = 200
_AGENT_STEPS = 2000


def moves(episode: CollectedEpisode) -> bool:
    return any(not np.array_equal(frame, episode.frames[0]) for frame in episode.frames[1:])


def require_moving_episodes(env: Env, data: DataConfig, seed: int) -> None:
    """A few still episodes may be chance, so this plays the collection until one moves."""
    count = min(data.episodes, _EPISODES)
    if not any(moves(collect_episode(env, data, seed, index)) for index in range(count)):
        raise _still(f"in any of {count} episodes")


def require_moving_frames(env: Env, layout: Layout) -> None:
    """Under random play, since a trained agent may choose to stand still."""
    stream, rng = Stream(env, layout, seed=0), np.random.default_rng(0)

    def frame() -> bytes:
        seen = layout.read(clean) if (clean := hook(env, "undisturbed")) else stream.latest
        return seen["image" if layout.image_shape else "vector"].tobytes()

    first = frame()
    for _ in range(_AGENT_STEPS):
        stream.step(layout.random_action(rng))
        stream.drain()
        if frame() != first:
            return
    if layout.image_shape:
        raise _still(f"in {_AGENT_STEPS} random steps")
    if "rgb_array" in env.metadata.get("render_modes", ()):
        raise InputError(
            f"env.entry_point: the observation never changes in {_AGENT_STEPS} random steps. "
            "To learn from what render() draws, set env.frames=render"
        )


def _still(extent: str) -> InputError:
    return InputError(
        f"env.entry_point: the frames never change {extent}. Check that the environment draws its "
        "current state, that env.camera shows what moves, and that actions have an effect"
    )
