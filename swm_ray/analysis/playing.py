"""One evaluation episode of an agent."""

from numpy.typing import NDArray

from swm_ray.agent import Agent
from swm_ray.analysis.returns import Played
from swm_ray.config.common import LONGEST_EPISODE
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env
from swm_ray.envs.stream import take_step
from swm_ray.errors import RunError
from swm_ray.precision import device_name
from swm_ray.seeds import derive_seed

_FILMED_STEPS = 600


def episode_seed(seed: int, purpose: str, index: int) -> int:
    return derive_seed(seed, purpose, index) % 2**31


def play_episode(agent: Agent, env: Env, seed: int, film: list[NDArray] | None = None) -> Played:
    """The episode's first frames are added to `film`, if the agent sees any."""
    with in_time():
        observation, _ = env.reset(seed=seed)
    agent.reset(seed)
    total, length, ended = 0.0, 0, False
    while True:
        step = agent.layout.read(observation)
        if film is not None and "image" in step and length < _FILMED_STEPS:
            film.append(step["image"])
        if ended:
            return Played(seed, total, length, device_name(agent.model.device))
        if length == LONGEST_EPISODE:
            raise RunError(f"an episode has not ended in {length} steps. Set env.time_limit")
        action = agent.choose(step)
        observation, reward, terminated, truncated = take_step(env, agent.layout, action)
        total, length, ended = total + reward, length + 1, terminated or truncated
