"""DreamerV3 with ATC, as the engine sees it.

Parts are imported as they are needed, so that settings resolve where no simulator is installed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swm_ray.cluster.resources import Resources
from swm_ray.config.cards import Card, is_foreign, is_shipped
from swm_ray.config.yaml_text import read_yaml
from swm_ray.dreamer.settings import SHAPING_KEYS, DreamerConfig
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
    from swm_ray.export.graphs import Export


# These suit a task more than a machine, so any part of a card beats them. With so few updates, a
# critic at the published discount is still rising when the run ends.
_CPU_UNLESS_SET = {"policy.discount": 0.99, "model.dynamics_weight": 1.0}


class DreamerWithAtc(Method):
    schema = DreamerConfig
    title = "DreamerV3"
    default_env = "catch"
    model_keys = ()
    shaping_keys = SHAPING_KEYS
    inherited_keys = ("model.", "atc.", "policy.")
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

    def preset_given(self, name: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Someone else's environment is not rendered, unless a setting speaks of frames."""
        of_frames = any(chosen.get(f"env.{key}") for key in ("frames", "image_size", "p_shift"))
        more = {"env.frames": "observation"} if is_foreign(chosen) and not of_frames else {}
        return more | {
            k: v for k, v in _CPU_UNLESS_SET.items() if name == "cpu" and k not in chosen
        }

    def earlier_defaults(self, preset: str, env: str, card: str | None) -> Mapping[str, Any]:
        then = self.preset("cpu-0.1.0") if preset == "cpu" else {}
        defaults = {"env.frames": "auto", **then.get("usual", {})}
        if not card or is_shipped(card):
            return defaults | then.get(env, {})
        below, above = Card(card).layers("dreamer", preset)
        theirs = {key for key in ("env.frames", *_CPU_UNLESS_SET) if below.get(key) is not None}
        return {k: v for k, v in defaults.items() if k not in theirs and above.get(k) is None}

    def make_env(self, config: DreamerConfig, split: str = "train") -> "Env":
        from swm_ray.dreamer.env import build_agent_env

        return build_agent_env(config.env, split)

    def check(self, config: DreamerConfig, run: RunFolder | None, memo: dict[Any, Any]) -> Forecast:
        from swm_ray.dreamer.check import check_sources, try_acting

        layout, step_bytes, frames = try_acting(config, memo)
        steps = config.train.steps + check_sources(config, run, layout)
        scored = config.env.name.removeprefix("atari/") in GAMES
        replay = step_bytes * min(steps, config.train.capacity)
        return Forecast(
            self.ranking, ["eval/human_normalised"] * scored, {"replay": replay}, frames
        )

    def check_evaluation(self, config: DreamerConfig) -> None:
        from swm_ray.dreamer.check import try_acting

        try_acting(config, {})

    def check_resources(self, resources: Resources) -> None:
        dreamer_workers(resources)

    def load(self, run: RunFolder, config: DreamerConfig, device: "torch.device") -> "DreamerAgent":
        from swm_ray.dreamer.weights import load_agent

        return load_agent(run, config, device)

    def export(self, run: RunFolder, config: DreamerConfig) -> "Export":
        from swm_ray.dreamer.export import export_agent

        return export_agent(run, config)

    def summary(self, metrics: Mapping[str, float], config: DreamerConfig) -> Lines:
        return summary(metrics, config)

    def plots(
        self, curves: Mapping[str, Points], metrics: Mapping[str, float]
    ) -> dict[str, list[Plot]]:
        name = "eval/random_return_mean"  # drawn as a level line beside the training's return
        if name in metrics and (own := curves.get("held_out/return")):
            curves = {**curves, name: [(own[end][0], metrics[name]) for end in (0, -1)]}
        return {"Training": [*plots_of(CHARTS, "agent steps", curves)]}
