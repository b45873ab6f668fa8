"""A control task under all three distractions: camera, colour and background."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.arguments import choice, switch
from swm_ray.envs.control import TASKS, ControlEnv
from swm_ray.envs.distracting.background import Background
from swm_ray.envs.distracting.camera import WanderingCamera
from swm_ray.envs.distracting.colour import DriftingColours
from swm_ray.envs.distracting.splits import SPLITS, select_clips
from swm_ray.seeds import derive_seed


class Difficulty(NamedTuple):
    scale: float  # of the camera's and the colours' ranges
    clips: int | None  # the first so many of the split, or all


DIFFICULTIES = {
    "easy": Difficulty(0.1, 4),
    "medium": Difficulty(0.2, 8),
    "hard": Difficulty(0.3, None),
}

_FLOOR_ALPHA = {"reacher": 0.0, "walker": 1.0, "cheetah": 1.0}
_USUAL_FLOOR_ALPHA = 0.3


class DistractingEnv(ControlEnv):
    """Distractions are drawn for each episode, and if `dynamic` they move with every control step.

    They change the picture alone: a seed gives the states and rewards that it gives `ControlEnv`.
    `backgrounds` is DAVIS or another folder of clips. Without it, the clips are generated.
    The split `eval` plays `unseen` clips, or the `training` ones.
    """

    def __init__(
        self,
        task: str,
        size: int = 64,
        action_repeat: int = 2,
        fast_render: bool = False,
        difficulty: str = "easy",
        dynamic: bool = True,
        backgrounds: str | os.PathLike[str] | None = None,
        split: str = "train",
        eval_clips: str = "unseen",
        render_mode: str | None = "rgb_array",
    ) -> None:
        task = choice("control task", task, TASKS)
        self.difficulty = choice("difficulty", difficulty, DIFFICULTIES)
        self.dynamic = switch("dynamic", dynamic)
        self.split = choice("split", split, SPLITS)
        scale, clips = DIFFICULTIES[self.difficulty]
        self.eval_clips = choice("eval_clips", eval_clips, ("unseen", "training"))
        played = self.split if self.eval_clips == "unseen" else "train"
        self._selection = select_clips(backgrounds, played, clips)
        super().__init__(task, size, action_repeat, fast_render, render_mode)

        self._floor_alpha = _FLOOR_ALPHA.get(self.domain, _USUAL_FLOOR_ALPHA)
        materials = self.physics.named.model.mat_rgba
        if "grid" in materials.axes.row.names:
            materials["grid", "a"] = self._floor_alpha
        self.camera = WanderingCamera(self.physics, self.camera_id, scale)
        self.colours = DriftingColours(self.physics.model.mat_rgba[:, :3], scale)
        self.background = Background(self.physics, self._selection.clips, self.size)

    def render(self) -> Any:
        self.camera.apply()
        self.background.apply()
        return super().render()

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | {
            "suite": "distracting",
            "difficulty": self.difficulty,
            "scale": DIFFICULTIES[self.difficulty].scale,
            "dynamic": self.dynamic,
            "floor_alpha": self._floor_alpha,
            "backgrounds": self._selection.source,
            "davis": self._selection.davis,
            "split": self.split,
            "eval_clips": self.eval_clips,
            "clips": [clip.name for clip in self._selection.clips],
        }

    def _begin_episode(self, seed: int) -> None:
        super()._begin_episode(seed)
        self.camera.reset(np.random.default_rng(derive_seed(seed, "camera")))
        self.colours.reset(np.random.default_rng(derive_seed(seed, "colours")))
        self.background.reset(np.random.default_rng(derive_seed(seed, "background")))

    def _control_step(self, action: NDArray) -> Any:
        if self.dynamic:
            self.camera.advance()
            self.colours.advance()
            self.background.advance()
        return super()._control_step(action)
