"""Episodes of a policy that gathers reward."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.config.common import LONGEST_EPISODE
from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.envs.deadline import in_time
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Layout
from swm_ray.envs.stream import take_step
from swm_ray.errors import RunError
from swm_ray.evaluation.returns import Played
from swm_ray.report.animation import animate
from swm_ray.seeds import derive_seed
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.precision import device_name

if TYPE_CHECKING:
    from swm_ray.protocols import Agent

_FILMED_STEPS = 600
_RANDOM_EPISODES = 10
_RANDOM_PATIENCE = 10_000  # steps beyond the agent's own


def episode_seed(seed: int, purpose: str, index: int) -> int:
    return derive_seed(seed, purpose, index) % 2**31


def play_episode(
    agent: "Agent", env: Env, seed: int, see: Callable[[Any], None] = lambda observation: None
) -> Played:
    with in_time():
        observation, _ = env.reset(seed=seed)
    agent.reset(seed)
    total, length, ended = 0.0, 0, False
    while True:
        see(observation)
        if ended:
            return Played(seed, total, length, device_name(agent.device))
        if length == LONGEST_EPISODE:
            raise RunError(f"an episode has not ended in {length} steps. Set env.time_limit")
        observation, reward, terminated, truncated = take_step(env, agent.act(observation))
        total, length, ended = total + reward, length + 1, terminated or truncated


def random_return(env: Env, seed: int, most_steps: int = LONGEST_EPISODE) -> float | None:
    """None if the episode lasts longer. A task that ends at its goal may never end by chance."""
    with in_time():
        env.reset(seed=seed)
    env.action_space.seed(seed)
    total = 0.0
    for _ in range(most_steps):
        _, reward, terminated, truncated = take_step(env, env.action_space.sample())
        total += reward
        if terminated or truncated:
            return total
    return None


@dataclass(frozen=True)
class PlayEpisodes:
    """With the agent that the run's method loads."""

    run: AnyPath
    config: RunConfig
    evaluation: AnyPath

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        config, method = self.config, find_method(self.config.method)
        agent = method.load(RunFolder(self.run), config, prepare_torch(shape))
        env = method.make_env(config, "eval")
        layout = Layout.of(env.observation_space, env.action_space)

        def play(index: int) -> None:
            film, filmed = list[NDArray](), index < config.eval.animations

            def see(observation: Any) -> None:
                if filmed and layout.image_shape and len(film) < _FILMED_STEPS:
                    film.append(layout.read(observation)["image"])

            seed = episode_seed(config.eval_seed, "evaluation", index)
            played = play_episode(agent, env, seed, see)
            if index < _RANDOM_EPISODES:
                random = random_return(env, seed, played.length + _RANDOM_PATIENCE)
                played = replace(played, random_total=random)
            animation = (animate(film) if film else b"") if filmed else None
            played.save(episode_path(self.evaluation, index), animation)

        return play
