"""`swm-ray analyse` on a Sparse World Model: what is missing is made, in the order of its needs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from swm_ray.buckets.path import AnyPath
from swm_ray.engine.collect import run_cameras
from swm_ray.engine.context import Context
from swm_ray.engine.method import Analyst
from swm_ray.hashing import digest
from swm_ray.report.table import Table
from swm_ray.storage.bundle import await_bundle, read_bundle, remove_bundle, usable
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.finding import Finding
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret.keys import settings_of
from swm_ray.swm.interpret.plan import SPLITS, WITHOUT_DYNAMICS, AnalysisPlan
from swm_ray.swm.interpret.request import check_request, describe_baseline
from swm_ray.swm.settings import SwmConfig

if TYPE_CHECKING:
    from swm_ray.report.analyses import Shown

_DRAWING = {"ssim", "interventions"}  # the analyses that need the image decoder


class SwmAnalyst(Analyst):
    parts: ClassVar = {
        "probes": [f"{label}/{{}}/value" for label in ("goal", "action", "region")],
        "iou": [f"{kind}/{{}}/value" for kind in ("grad_cam", "mt_cam", "dynamics")],
        "ssim": [f"{score}/rollout/{{}}/value" for score in ("ssim", "psnr")],
        "overlap": [],
        "atlas": ["{}/selectivity/mean", "{}/selectivity/best"],
        "interventions": [],
        "shifts": [],
    }

    def metrics(self, config: SwmConfig, part: str) -> Iterable[str]:
        space = "sparse" if config.dynamics.sparse else "dense"
        return (name.format(space) for name in super().metrics(config, part))

    def settings(self, config: SwmConfig, part: str) -> dict[str, Any]:
        return settings_of(config, part)

    def check(
        self, run: RunFolder, config: Any, parts: Sequence[str], base: AnyPath | None
    ) -> None:
        check_request(run, config, parts, base)

    def baseline_name(self, config: SwmConfig, part: str, base: AnyPath) -> str | None:
        return None if part in WITHOUT_DYNAMICS else describe_baseline(config, base)

    def find(
        self, context: Context, parts: Sequence[str], base: AnyPath | None
    ) -> dict[str, AnyPath]:
        run, config = context.run, context.config
        plan = AnalysisPlan(
            run.path, config, base, context.cache, run.analyses_path, context.sources
        )
        paths = {part: plan.finding_path(part) for part in parts}
        missing = [part for part in parts if not usable(paths[part])]
        lacks_decoder = bool(_DRAWING & {*parts}) and not _has_decoder(run, plan)
        if not (missing or lacks_decoder):
            return paths
        from swm_ray.engine.sharing import Shared
        from swm_ray.swm.interpret.jobs import Attempts, Findings, SampleClips

        usable(run.weights("decoder"))  # a damaged one would stop the model's loading
        for split in SPLITS:
            job = Shared(SampleClips(plan, split), store := plan.sample(split))
            context.work(split.replace("_", " "), job, store.missing(), len(store.spans), "shards")
        if lacks_decoder:
            _train_decoder(context, plan)
        conditions = dict.fromkeys(one for part in missing for one in plan.conditions(part))
        tasks = [(one, n) for one in conditions for n in range(config.analysis.tasks)]
        path = {one: partial(episode_path, plan.attempts_path(one)) for one in conditions}
        left = [at for at, (one, n) in enumerate(tasks) if not usable(path[one](n))]
        context.work("plan", Attempts(plan, tasks), left, len(tasks), "episodes")
        job_of_parts, numbers = Findings(plan, parts), [*map(parts.index, missing)]
        note = parts.__getitem__
        context.work("analyse", job_of_parts, numbers, len(parts), "analyses", note=note)
        for finding in paths.values():
            await_bundle(finding)
        return paths

    def table(self, part: str, numbers: Mapping[str, Any]) -> Table:
        from swm_ray.swm.interpret.page.tables import table

        return table(part, numbers)

    def pictures(self, part: str, finding: Finding) -> "Shown":
        from swm_ray.swm.interpret.page.pictures import pictures_of

        return pictures_of(part, finding)


def _has_decoder(run: RunFolder, plan: AnalysisPlan) -> bool:
    """Whether the run's own is the one that these settings ask for."""
    bundle, wanted = run.weights("decoder"), plan.config.decoder.model_dump()
    if not usable(bundle):
        return False
    facts = read_bundle(bundle)
    return facts["settings"]["config"] == wanted and facts["sample"] == plan.sample_key


def _train_decoder(context: Context, plan: AnalysisPlan) -> None:
    from swm_ray.swm.decoder import ImageDecoder
    from swm_ray.swm.interpret.decoder_task import DecoderTask
    from swm_ray.swm.weights import load_model
    from swm_ray.training.tensors import save_model

    config, bundle = plan.config.decoder, context.run.weights("decoder")
    key = digest(plan.sample_key, config.model_dump(exclude={"steps"}))
    folder = CheckpointDir(plan.cache / "decoder" / key)
    if not usable(export := folder.export(config.steps)):
        training, held_out = map(plan.sample, SPLITS)
        views = len(run_cameras(RunFolder(plan.run))) or 1
        task = DecoderTask(config, plan.config.seed, training, held_out, views)
        task.precision = plan.config.precision
        context.session.train(task, folder, lambda step, point: None)
    facts = {name: read_bundle(export)[name] for name in ("metrics", "curves")}
    model = load_model(export, ImageDecoder)
    remove_bundle(bundle)
    save_model(bundle, model, sample=plan.sample_key, **facts)
