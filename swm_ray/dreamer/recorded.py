"""Imported episodes as the replay's steps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import separate_views
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.engine.collect import recorded_data
from swm_ray.envs.actions import Actions
from swm_ray.envs.frames import resized
from swm_ray.envs.layout import Layout
from swm_ray.errors import InputError
from swm_ray.hashing import digest


def recorded_digest(config: DreamerConfig) -> str:
    if not config.data.path:
        return ""
    data = recorded_data(config)
    return digest(data.digest(), [one.outcomes_hash for one in data.sets])


class RecordedSteps:
    """Frames are resized to the agent's. A missing reward is NaN, and trains nothing."""

    def __init__(self, config: DreamerConfig, layout: Layout) -> None:
        self.data, self._layout = recorded_data(config), layout
        data, name = self.data, f"'{config.env.name}'"
        self._recorded = Actions(data.action_bounds, data.choices)
        self._taken = Actions([[0.0] * layout.action_width] * 2, layout.choices)
        if not self._taken.admits(self._recorded):
            raise InputError(f"{data.where} has {self._recorded}, but {name} takes {self._taken}")
        channels, views = (layout.image_shape or [0])[-1], len(data.cameras) or 1
        if channels not in (0, views, 3 * views):
            raise InputError(
                f"{data.where} has {views} RGB frames a step, and {name} gives {channels} "
                "channels. Choose the same cameras with env.camera"
            )
        widths = {role: data.width(role) for role in ("proprio", "state")}
        self._vector = next((r for r, n in widths.items() if n == layout.vector_width), None)
        if layout.vector_width and not self._vector:
            raise InputError(
                f"{data.where} has {widths['proprio']} numbers of proprioception and "
                f"{widths['state']} of state, and {name} gives {layout.vector_width}. Import those "
                "with --proprio, or learn from frames alone with env.frames=render"
            )

    def __iter__(self) -> Iterator[dict[str, NDArray]]:
        return map(self._episode, range(self.data.episodes))

    def _episode(self, number: int) -> dict[str, NDArray]:
        episode, layout = self.data.excerpt(number), self._layout
        count, outcomes = len(episode.proprio), self.data.outcomes(number)
        if layout.choices:
            actions = self._taken.rows(self._recorded.from_rows(episode.actions))
        else:
            low, high = np.reshape(np.array(layout.bounds), (2, -1))
            actions = (2 * (episode.actions - low) / np.maximum(high - low, 1e-12) - 1).clip(-1, 1)
        # An action and its reward belong to the observation that they led to.
        rewards, ends = np.full((2, count), [[np.nan], [0]], np.float32)
        if outcomes is not None:
            rewards[1:], ends[1:] = outcomes.T
            rewards[0] = np.nan if np.isnan(rewards[1]) else 0
        steps = {
            "action": np.pad(actions, [(1, 0), (0, 0)]).astype(np.float32),
            "reward": rewards,
            "first": np.arange(count) == 0,
            "terminal": ends > 0,
        }
        if layout.image_shape:
            steps["image"] = np.stack(
                [self._image(one, *layout.image_shape) for one in episode.frames]
            )
        if layout.vector_width:
            steps["vector"] = episode.proprio if self._vector == "proprio" else episode.states
        return steps

    def _image(self, frame: NDArray, height: int, width: int, channels: int) -> NDArray[np.uint8]:
        views = [
            resized(view, (height, width)) for view in separate_views(frame, self.data.cameras)
        ]
        if channels == len(views):
            views = [np.rint(view.mean(axis=2, keepdims=True)).astype(np.uint8) for view in views]
        return np.concatenate(views, axis=2)
