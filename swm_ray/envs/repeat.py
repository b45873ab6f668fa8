"""Action repeat, for environments that have none of their own."""

from typing import Any, SupportsFloat

import gymnasium as gym

from swm_ray.envs.guard import as_reward


class ActionRepeat(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Rewards add up, and an episode's end cuts the repeat short."""

    def __init__(self, env: gym.Env[Any, Any], times: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, times=times)
        super().__init__(env)
        self.action_repeat = times

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.action_repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += as_reward(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
