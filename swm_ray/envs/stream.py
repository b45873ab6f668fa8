"""An environment as an endless stream of steps, in the form that the replay stores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env
from swm_ray.envs.guard import as_reward
from swm_ray.envs.layout import Layout


class Finished(NamedTuple):
    """An episode's return and agent steps."""

    total: float
    length: int


def take_step(env: Env, action: Any) -> tuple[Any, float, bool, bool]:
    """The observation, the reward, and whether the episode was terminated or truncated."""
    with in_time():
        observation, reward, terminated, truncated, _ = env.step(action)
    return observation, as_reward(reward), terminated, truncated


class Stream:
    """Every observation is a step, an episode's first and last included."""

    def __init__(self, env: Env, layout: Layout, seed: int) -> None:
        self.env, self.layout = env, layout
        self._steps: list[dict[str, Any]] = []
        self._episode: Finished
        self._reset(seed % 2**31)

    def step(self, action: NDArray[np.float32]) -> Finished | None:
        """Act, and reset at an episode's end. `latest` is then the step to act on next."""
        observation, reward, terminated, truncated = take_step(
            self.env, self.layout.env_action(action)
        )
        self._record(observation, action, reward, False, terminated)
        episode = self._episode = Finished(self._episode.total + reward, self._episode.length + 1)
        if not (terminated or truncated):
            return None
        self._reset(None)
        return episode

    def drain(self) -> dict[str, NDArray]:
        """The steps since the last call, as arrays. There may be none."""
        steps, self._steps = self._steps, []
        return {name: np.stack([step[name] for step in steps]) for name in self.latest if steps}

    def _reset(self, seed: int | None) -> None:
        self._episode = Finished(0.0, 0)
        nothing = np.zeros(self.layout.action_width, np.float32)
        with in_time():
            observation = self.env.reset(seed=seed)[0]
        self._record(observation, nothing, 0.0, True, False)

    def _record(
        self, seen: Any, action: NDArray, reward: float, first: bool, terminal: bool
    ) -> None:
        self.latest: dict[str, Any] = self.layout.read(seen) | {
            "action": action,
            "reward": np.float32(reward),
            "first": np.bool_(first),
            "terminal": np.bool_(terminal),
        }
        self._steps.append(self.latest)
