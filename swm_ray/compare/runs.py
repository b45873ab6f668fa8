"""What a comparison reads from one run folder."""

from functools import cached_property
from typing import Any

from swm_ray.buckets.path import AnyPath
from swm_ray.config.analyses import PREFIXES
from swm_ray.config.resolve import read_config
from swm_ray.storage.analysis_record import analysis_metrics, read_analysis
from swm_ray.storage.files import DamagedError, read_json

_SHAPE = {"method": str, "env": str, "seed": int, "metrics": dict}
_OPTIONAL = ("dataset", "protocol", "curves")
_NO_SETTING = ("format", "seed", "eval.seed", "env.name")
_NO_EFFECT = (
    "env.path",
    "eval.animations",
    "eval.terminal_baseline",
    "planner.chunk",
    "data.shard_episodes",
)


def is_run(path: AnyPath) -> bool:
    recorded = (path / "results.json").is_file() or (path / "state.json").is_file()
    return recorded and (path / "config.yaml").is_file()


class Run:
    def __init__(self, path: AnyPath) -> None:
        self.path = path
        self.results = _results(path / "results.json")  # empty until the run has finished
        analysed = analysis_metrics(read_analysis(path))
        self.metrics: dict[str, float] = self.results.get("metrics", {}) | analysed

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_config(self.path / "config.yaml").flat()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The keys that can make one run's method other than another's."""
        return {
            key: value
            for key, value in self.config.items()
            if key not in (*_NO_SETTING, *_NO_EFFECT)
            and not key.startswith(("runtime.", *PREFIXES))
        }

    @property
    def env(self) -> str:
        return self.results["env"] if self.results else self.config["env.name"]

    @property
    def seed(self) -> int:
        return (self.results or self.config)["seed"]


def _results(path: AnyPath) -> dict[str, Any]:
    if not path.exists():
        return {}
    results = read_json(path)
    if not (
        all(isinstance(results.get(key), kind) for key, kind in _SHAPE.items())
        and all(isinstance(results.get(key, {}), dict) for key in _OPTIONAL)
        and all(isinstance(value, int | float) for value in results["metrics"].values())
    ):
        raise DamagedError(f"{path}: is damaged. Restore it from a copy")
    return results
