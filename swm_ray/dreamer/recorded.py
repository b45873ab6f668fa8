"""Imported episodes as the replay's steps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import resized, same_camera, separate_views
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.engine.collect import recorded_data
from swm_ray.envs.actions import Actions
from swm_ray.envs.layout import Layout
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.log import counted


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
        if layout.image_shape:
            self._check_cameras(config, layout.image_shape[-1])
        widths = {role: data.width(role) for role in ("proprio", "state")}
        self._vector = next((r for r, n in widths.items() if n == layout.vector_width), None)
        if layout.vector_width and not self._vector:
            raise InputError(
                f"{data.where} has {widths['proprio']} numbers of proprioception and "
                f"{widths['state']} of state, and {name} gives {layout.vector_width}. Import those "
                "with --state, or learn from frames alone with env.frames=render"
            )

    def _check_cameras(self, config: DreamerConfig, channels: int) -> None:
        data, names = self.data, [camera.name for camera in self.data.cameras]
        seen = [part.key for part in self._layout.parts if part.kind == "image"]
        views = len(names) or int(data.has_frames)
        if len(seen) != views or channels not in (views, 3 * views):
            raise InputError(
                f"{data.where} has {counted(views, 'RGB frame')} a step, and '{config.env.name}' "
                f"gives {counted(len(seen), 'image')} with {channels} channels in all. Choose the "
                "same cameras with env.camera, or with --image in the import"
            )
        if not (config.env.camera or all(map(same_camera, names, seen))):
            raise InputError(
                f"{data.where} has the cameras {','.join(names)}. Set env.camera to them, so that "
                f"'{config.env.name}' gives its frames in the same order"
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
