"""What an agent's evaluation episodes came to, and the metrics over many of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Self

from swm_ray.buckets.path import AnyPath
from swm_ray.envs.atari100k import GAMES, human_normalised
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import save_episode


@dataclass(frozen=True)
class Played:
    seed: int  # of both `env.reset` and `agent.reset`
    total: float
    length: int
    device: str
    random_total: float | None = None  # of random actions from the same seed, if they were played

    def save(self, path: AnyPath, animation: bytes | None) -> None:
        save_episode(path, asdict(self), animation)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        return cls(**read_bundle(path)["outcome"])


def return_metrics(episodes: Sequence[Played], env: str) -> dict[str, float]:
    totals = [episode.total for episode in episodes]
    metrics = {
        "eval/return_mean": fmean(totals),
        "eval/episodes": len(totals),
        "eval/length_mean": fmean(episode.length for episode in episodes),
    }
    if len(totals) > 1:
        metrics["eval/return_std"] = stdev(totals)
    if random := [one.random_total for one in episodes if one.random_total is not None]:
        metrics["eval/random_return_mean"] = fmean(random)
    suite, _, game = env.partition("/")
    if suite == "atari" and game in GAMES:
        metrics["eval/human_normalised"] = human_normalised(game, fmean(totals))
    return metrics
