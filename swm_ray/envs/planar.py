"""What Wall, Maze and PushT share: 2-D actions, a state that can be set, and a changeable look."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.arguments import rgb_mode
from swm_ray.envs.looks import FRAME, Colour, Look
from swm_ray.errors import InputError


class PlanarEnv(gym.Env[dict[str, NDArray], NDArray], ABC):
    """A task with no reward and no end. `reset(options={"state": state})` sets the state."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    title: ClassVar[str]
    palette: ClassVar[Mapping[str, Colour]]
    state_names: ClassVar[Sequence[str]]
    max_action: ClassVar[float]
    proprio_bounds: ClassVar[tuple[Sequence[float], Sequence[float]]]
    state_rule: ClassVar[str]
    success_rule: ClassVar[str]

    def __init__(
        self,
        render_mode: str | None = "rgb_array",
        *,
        colours: Mapping[str, str | Sequence[int]] | None = None,
        background: str | Path | Sequence[int] | None = None,
        light: float | Mapping[str, Any] | None = None,
    ) -> None:
        self.render_mode = rgb_mode(render_mode)
        self.look = Look(self.palette, colours, background, light)
        self.action_space = gym.spaces.Box(-self.max_action, self.max_action, (2,), np.float32)
        low, high = np.array(self.proprio_bounds, np.float32)
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 255, (FRAME, FRAME, 3), np.uint8),
            proprio=gym.spaces.Box(low, high, dtype=np.float32),
        )
        self._current: NDArray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        super().reset(seed=seed)
        if options and "state" in options:
            state = _finite_vector(options["state"])
            if state is None or not self._is_possible(state):
                raise InputError(
                    f"{self.title}'s state must be {self.state_rule}, not {options['state']!r}"
                )
        else:
            state = self._random_state(self.np_random)
        self._current = self._place(state)
        return self._observe(), {"state": self._state.copy()}

    def step(self, action: NDArray) -> tuple[dict[str, NDArray], float, bool, bool, dict[str, Any]]:
        info = self.step_unseen(action)
        return self._observe(), 0.0, False, False, info

    def step_unseen(self, action: NDArray) -> dict[str, Any]:
        """A step that draws no frame, and returns its `info` alone."""
        numbers = _finite_vector(action)
        if numbers is None or len(numbers) != 2:
            raise InputError(f"{self.title}'s action must be two finite numbers, not {action!r}")
        self._current, events = self._advance(self._state, numbers)
        return {"state": self._state.copy(), "events": events}

    def render(self) -> Any:
        return self.look.lit(self._draw(self._state))

    def masks(self) -> dict[str, NDArray[np.bool_]]:
        """The pixels of the frame that show each object. No two masks overlap."""
        return self._masks(self._state)

    def protocol(self) -> dict[str, Any]:
        return {
            "task": self.title.lower(),
            "success": self.success_rule,
            "look": self.look.describe(),
        }

    @abstractmethod
    def goal_distance(self, state: NDArray, goal: NDArray) -> float: ...

    @abstractmethod
    def is_success(self, state: NDArray, goal: NDArray) -> bool: ...

    @abstractmethod
    def _is_possible(self, state: NDArray) -> bool: ...

    @abstractmethod
    def _random_state(self, rng: np.random.Generator) -> NDArray: ...

    def _place(self, state: NDArray) -> NDArray:
        """Starts the simulator afresh at a state, and returns it as `info` shows it."""
        return state

    @abstractmethod
    def _advance(self, state: NDArray, action: NDArray) -> tuple[NDArray, dict[str, bool]]:
        """The next state, and the step's events."""

    @abstractmethod
    def _draw(self, state: NDArray) -> NDArray[np.uint8]: ...

    @abstractmethod
    def _masks(self, state: NDArray) -> dict[str, NDArray[np.bool_]]: ...

    def _proprio(self, state: NDArray) -> NDArray:
        return state

    @property
    def _state(self) -> NDArray:
        if self._current is None:
            raise gym.error.ResetNeeded("Call reset() before step(), render() or masks()")
        return self._current

    def _observe(self) -> dict[str, NDArray]:
        return {"image": self.render(), "proprio": self._proprio(self._state).astype(np.float32)}


def _finite_vector(value: object) -> NDArray | None:
    try:
        numbers = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if numbers.ndim == 1 and np.isfinite(numbers).all() else None
