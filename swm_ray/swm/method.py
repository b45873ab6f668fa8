"""Sparse World Models, as the engine sees them.

Parts are imported as they are needed, so that settings resolve where no simulator is installed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swm_ray.config.run import RunConfig
from swm_ray.engine.method import Analyst, Forecast, Lines, Method, Stage
from swm_ray.report.headline import Headline
from swm_ray.report.plots import Plot, Points
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm import defaults
from swm_ray.swm.charts import plots
from swm_ray.swm.settings import SHAPING_KEYS, SwmConfig

if TYPE_CHECKING:
    import torch

    from swm_ray.export.graphs import Export
    from swm_ray.swm.model import WorldModel


class SparseWorldModel(Method):
    schema = SwmConfig
    title = "Sparse World Models"
    model_keys = ("backbone.", "dynamics.model", "dynamics.options", "planner.")
    implied_keys = ("dynamics.model",)
    shaping_keys = SHAPING_KEYS
    inherited_keys = (
        *("backbone.", "sae.", "route.", "compress.", "dynamics.", "proposal.", "planner."),
        *("subgoals.", "robust.", "rounds.", "data.frame_stride"),
    )
    templates = Path(__file__).with_name("templates")

    @property
    def stages(self) -> Sequence[Stage]:
        from swm_ray.swm.stages import STAGES

        return STAGES

    @property
    def analyst(self) -> Analyst:
        from swm_ray.swm.interpret.analyst import SwmAnalyst

        return SwmAnalyst()

    def preset(self, name: str) -> Mapping[str, Any]:
        return defaults.preset(name)

    def preset_given(self, name: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return defaults.implied_settings(name, chosen)

    def earlier_defaults(self, preset: str, env: str, card: str | None) -> Mapping[str, Any]:
        return {"backbone.aspect": "stretch", "env.goal_keys": False, "env.keep_aspect": False}

    def fit(self, config: SwmConfig, earlier: RunConfig | None) -> SwmConfig:
        from swm_ray.swm.fitting import fitted

        return fitted(config, earlier)

    def check(self, config: SwmConfig, run: RunFolder | None, memo: dict[Any, Any]) -> Forecast:
        from swm_ray.swm.check import check_run

        return check_run(config, run, memo)

    def check_evaluation(self, config: SwmConfig) -> None:
        from swm_ray.swm.check import check_dynamics, try_simulator

        check_dynamics(config)
        if config.env.entry_point:
            try_simulator(config, {})

    def download(self, configs: Sequence[SwmConfig]) -> None:
        from swm_ray.swm.backbone_source import find_weights

        for backbone in {config.backbone.weights: config.backbone for config in configs}.values():
            if backbone.weights:
                find_weights(backbone)

    def can_load(self, run: RunFolder) -> bool:
        return "sae" in run.finished

    def load(self, run: RunFolder, config: SwmConfig, device: "torch.device") -> "WorldModel":
        from swm_ray.swm.weights import load_world_model

        return load_world_model(run, config, device)

    def export(self, run: RunFolder, config: SwmConfig) -> "Export":
        from swm_ray.swm.export import export_world_model

        return export_world_model(run, config)

    def summary(self, metrics: Mapping[str, float], config: SwmConfig) -> Lines:
        from swm_ray.swm.summary import summary

        return summary(metrics, config)

    def headline(self, metrics: Mapping[str, float], config: SwmConfig) -> Headline:
        from swm_ray.swm.headline import headline

        return headline(metrics, config)

    def plots(
        self, curves: Mapping[str, Points], metrics: Mapping[str, float]
    ) -> dict[str, list[Plot]]:
        return plots(curves)
