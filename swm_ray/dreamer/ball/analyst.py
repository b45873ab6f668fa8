"""`swm-ray analyse` on a Dreamer run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from swm_ray.buckets.path import AnyPath
from swm_ray.config.analyses import settings_under
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.engine.context import Context
from swm_ray.engine.method import Analyst
from swm_ray.engine.resume import trained_digests
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.report.table import Table
from swm_ray.storage.bundle import await_bundle, usable
from swm_ray.storage.finding import Finding
from swm_ray.storage.run_folder import RunFolder
from swm_ray.version import __version__

if TYPE_CHECKING:
    from swm_ray.report.analyses import Shown

_REVISION = 2  # raised by every change to this package that changes the analysis


class BallAnalyst(Analyst):
    parts: ClassVar = {"ball": ["probe/gain_over/erased/value", "reconstructed/recovered/value"]}

    def settings(self, config: DreamerConfig, part: str) -> dict[str, Any]:
        return settings_under(config, "env.", "eval.seed", "analysis.steps")

    def check(
        self, run: RunFolder, config: Any, parts: Sequence[str], base: AnyPath | None
    ) -> None:
        if base:
            raise InputError(
                "--baseline is for Sparse World Models. Analyse each Dreamer run, and compare them"
            )

    def find(
        self, context: Context, parts: Sequence[str], base: AnyPath | None
    ) -> dict[str, AnyPath]:
        run, config = context.run, context.config
        inputs = trained_digests(run, config), self.settings(config, "ball"), context.sources
        if not usable(
            path := run.analyses_path / f"ball-{digest(*inputs, __version__, _REVISION)}"
        ):
            from swm_ray.dreamer.ball.job import FindBall

            context.work("ball", FindBall(run.path, config, path), [0], 1, "analyses")
            await_bundle(path)
        return {"ball": path}

    def table(self, part: str, numbers: Mapping[str, Any]) -> Table:
        from swm_ray.dreamer.ball.page import ball_table
        from swm_ray.report.analyses import table_of

        return table_of("The ball", ball_table, numbers)

    def pictures(self, part: str, finding: Finding) -> "Shown":
        from swm_ray.dreamer.ball.page import ball_pictures

        return ball_pictures(finding)
