"""Pixel noise. Small Features Matter names `p_shift` and defines no more: this is our reading."""

from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.arguments import choice
from swm_ray.errors import InputError
from swm_ray.seeds import derive_seed

KINDS = ("neighbour", "colour")

_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])


class PixelNoise(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """With probability `p_shift`, a pixel of `obs["image"]` is replaced, anew in every frame.

    It takes the clean value of one of its eight neighbours, or a uniformly random colour.
    `render()` stays clean.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        p_shift: float,
        kind: Literal["neighbour", "colour"] = "neighbour",
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, p_shift=p_shift, kind=kind)
        super().__init__(env)
        if (
            isinstance(p_shift, bool)
            or not isinstance(p_shift, int | float)
            or not 0 <= p_shift <= 1
        ):
            raise InputError(f"p_shift: {p_shift!r} is not a probability. Give one from 0 to 1")
        self.p_shift = float(p_shift)
        self.kind = choice("kind of noise", kind, KINDS)
        space = env.observation_space
        image = space.get("image") if isinstance(space, gym.spaces.Dict) else None
        if image is None or image.dtype != np.uint8 or len(image.shape or ()) != 3:
            raise InputError(
                "p_shift: noise needs obs['image'] as uint8 [height, width, channels], "
                f"and this environment gives {space}. Leave p_shift out"
            )
        repeats = env.has_wrapper_attr("action_repeat")
        self.action_repeat: int = env.get_wrapper_attr("action_repeat") if repeats else 1
        self._rng = np.random.default_rng()
        self.undisturbed: dict[str, NDArray] = {}  # the latest observation, before the noise

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            # A stream of its own, so that the episodes are the same with and without noise.
            self._rng = np.random.default_rng(derive_seed(seed, "pixel noise"))
        return self._disturb(observation), info

    def step(
        self, action: Any
    ) -> tuple[dict[str, NDArray], SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._disturb(observation), reward, terminated, truncated, info

    def protocol(self) -> dict[str, Any]:
        has_one = self.env.has_wrapper_attr("protocol")
        inner = self.env.get_wrapper_attr("protocol")() if has_one else {}
        return {**inner, "p_shift": self.p_shift, "noise": self.kind}

    def _disturb(self, observation: dict[str, NDArray]) -> dict[str, NDArray]:
        self.undisturbed, clean = observation, observation["image"]
        image = clean.copy()
        rows, columns = np.nonzero(self._rng.random(clean.shape[:2]) < self.p_shift)
        if self.kind == "colour":
            image[rows, columns] = self._rng.integers(256, size=(len(rows), clean.shape[2]))
        else:
            # Mirrored edges keep a border pixel from drawing itself.
            padded = np.pad(clean, ((1, 1), (1, 1), (0, 0)), mode="reflect")
            down, across = self._rng.choice(_NEIGHBOURS, size=len(rows)).T
            image[rows, columns] = padded[rows + 1 + down, columns + 1 + across]
        return {**observation, "image": image}
