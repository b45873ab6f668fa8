"""DreamerV3 with ATC, as the engine sees it.

Parts are imported as they are needed, so that settings resolve where no simulator is installed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swm_ray.cluster.resources import Resources
from swm_ray.config.yaml_text import read_yaml
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.summary import CHARTS, summary
from swm_ray.dreamer.workers import dreamer_workers
from swm_ray.engine.method import Analyst, Forecast, Lines, Method, Stage
from swm_ray.envs.atari100k import GAMES
from swm_ray.report.charts import plots_of
from swm_ray.report.plots import Plot, Points
from swm_ray.storage.run_folder import RunFolder

if TYPE_CHECKING:
    import torch

    from swm_ray.dreamer.agent import DreamerAgent
    from swm_ray.envs.factories import Env


class DreamerWithAtc(Method):
    schema = DreamerConfig
    title = "DreamerV3"
    default_env = "catch"
    model_keys = ()
    templates = Path(__file__).with_name("templates")

    @property
    def stages(self) -> Sequence[Stage]:
        from swm_ray.dreamer.stages import STAGES

        return STAGES

    @property
    def analyst(self) -> Analyst:
        from swm_ray.dreamer.ball.analyst import BallAnalyst

        return BallAnalyst()

    def preset(self, name: str) -> Mapping[str, Any]:
        return read_yaml(Path(__file__).with_name("presets") / f"{name}.yaml")

    def make_env(self, config: DreamerConfig, split: str = "train") -> "Env":
        from swm_ray.dreamer.env import build_agent_env

        return build_agent_env(config.env, split)

    def check(self, config: DreamerConfig, run: RunFolder | None, memo: dict[Any, Any]) -> Forecast:
        from swm_ray.data.episodes import pack_frame
        from swm_ray.dreamer.check import check_acting
        from swm_ray.envs.checks import tried

        key = config.model_dump_json(include={"env": True, "atc": {"enabled", "shift"}})
        if key not in memo:
            with tried(config, self.make_env) as env:
                memo[key] = sum(len(pack_frame(one)) for one in check_acting(env, config).values())
        scored = config.env.name.removeprefix("atari/") in GAMES
        replay = memo[key] * min(config.train.steps, config.train.capacity)
        return Forecast(self.ranking, ["eval/human_normalised"] * scored, {"replay": replay})

    def check_evaluation(self, config: DreamerConfig) -> None:
        self.check(config, None, {})

    def check_resources(self, resources: Resources) -> None:
        dreamer_workers(resources)

    def load(self, run: RunFolder, config: DreamerConfig, device: "torch.device") -> "DreamerAgent":
        from swm_ray.dreamer.weights import load_agent

        return load_agent(run, config, device)

    def summary(self, metrics: Mapping[str, float], config: DreamerConfig) -> Lines:
        return summary(metrics, config)

    def plots(self, curves: Mapping[str, Points]) -> dict[str, list[Plot]]:
        return {"Training": [*plots_of(CHARTS, "agent steps", curves)]}
