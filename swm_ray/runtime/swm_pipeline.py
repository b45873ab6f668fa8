"""`train swm`: the stages in order, each skipped if the run folder already has it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from swm_ray.config.methods import METHODS
from swm_ray.config.stages import StageKeys, stages_of
from swm_ray.config.swm import SwmConfig
from swm_ray.data.bundle import copy_bundle, read_bundle, remove_bundle, usable
from swm_ray.data.dataset import Dataset
from swm_ray.data.excerpts import keep_excerpts
from swm_ray.data.files import file_digest
from swm_ray.data.run_folder import RunFolder
from swm_ray.data.splits import Split
from swm_ray.envs.sources import Sources
from swm_ray.errors import InputError
from swm_ray.fingerprints import run_keys
from swm_ray.log import notice
from swm_ray.runtime.analysis import analyse_after_training
from swm_ray.runtime.backbone_source import find_weights, is_repository
from swm_ray.runtime.evaluation import evaluation_stage
from swm_ray.runtime.locations import Locations
from swm_ray.runtime.pipeline import Host, Measured, compute, device_fact, publish
from swm_ray.runtime.session import Session
from swm_ray.runtime.tracking import Recorder

if TYPE_CHECKING:
    from swm_ray.runtime.artifacts import Artifacts

_WELL_CONNECTED = 0.5


def train_swm(config: SwmConfig, places: Locations, until: str | None, host: Host) -> RunFolder:
    run = RunFolder(places.run)
    keys = stage_keys(config, run, host.sources)
    with run.claim(config):
        notice(f"Run folder: {run.path}\nCache: {places.cache}")
        with (
            host.track(run) as tracker,
            Session(config.runtime, [run.path, places.cache], host.resources) as session,
        ):
            Pipeline(run, keys, places.cache, session, tracker, host.sources).advance(until)
            analyse_after_training(run, config, host.sources, places.cache, session, tracker)
    return run


def stage_keys(config: SwmConfig, run: RunFolder, sources: Sources) -> StageKeys[SwmConfig]:
    """Fingerprint the files that the config names, and refuse if they changed under the run."""
    bundle, named = run.weights("backbone"), config.backbone
    has_own = run.has_backbone and usable(bundle)
    if has_own and (is_repository(named) or not Path(named.weights).expanduser().exists()):
        weights = read_bundle(bundle)["source_sha256"]
    else:
        weights = file_digest(find_weights(named))
    if "encode" in run.finished | run.started and run.inputs["encode"] != weights:
        raise InputError(
            f"{run.path}: backbone.weights has changed since this run used it. Choose another --out"
        )
    return run_keys(run, config, sources, encode=weights)


class Pipeline:
    def __init__(
        self,
        run: RunFolder,
        keys: StageKeys[SwmConfig],
        cache: Path,
        session: Session,
        tracker: Recorder,
        sources: Sources,
    ) -> None:
        self.run, self.keys, self.cache, self.config = run, keys, cache, keys.config
        self.session, self.tracker, self.sources = session, tracker, sources

    def advance(self, until: str | None) -> None:
        for stage in stages_of(self.config, until):
            if stage in self.run.finished:
                notice(f"{stage:<9} already done")
            if stage != "collect":
                self._ensure_backbone()
            if stage not in self.run.finished:
                compute(self.run, self.keys, self.sources, stage, getattr(self, f"_{stage}"))
            elif weights := METHODS["swm"].stages[stage].weights:
                # Later stages depend on them, so damaged ones are refused, and never trained anew.
                read_bundle(self.run.weights(weights))
        publish(self.run, self.config, self.tracker)

    def _collect(self) -> Measured:
        from swm_ray.runtime.stages.collect import event_shares

        episodes, data = self._artifacts.episodes, self.config.data
        split = (
            Dataset.open(data.path).split(data.episodes)
            if data.path
            else Split.of(episodes.digests())
        )
        return {f"data/{name}": share for name, share in event_shares(episodes).items()}, {
            "device": "cpu",
            "split": split._asdict(),
            "dataset": {
                "collector": episodes.facts(0)["collector"],
                "hash": episodes.content_hash(),
                "episodes": data.episodes,
                "held_out_episodes": int(split.held_out(data.episodes, data.holdout).sum()),
                "frames": int(episodes.lengths.sum()),
            },
        }

    def _encode(self) -> Measured:
        features = self._artifacts.features
        _, patches, width = features.array(0, "tokens").shape
        shards = map(features.facts, range(len(features.spans)))
        return {}, {"patches": patches, "width": width} | device_fact(shards)

    def _sae(self) -> Measured:
        from swm_ray.runtime.stages.sae import held_out_metrics

        copy_bundle(self._artifacts.sae(), self.run.weights("sae"))
        metrics = held_out_metrics(self._artifacts.codes)
        return {f"sae/{name}": value for name, value in metrics.items()}, self._device("sae")

    def _route(self) -> Measured:
        copy_bundle(self._artifacts.route(), self.run.weights("route"))
        metrics = read_bundle(self.run.weights("route"))["metrics"]
        if metrics["connected"] < _WELL_CONNECTED and self.config.planner.cost == "route":
            notice(
                f"warning: paths in the data join only {metrics['connected']:.0%} of the route's "
                "pairs of landmarks. Collect more, or plan with planner.cost=terminal"
            )
        return {f"route/{name}": value for name, value in metrics.items()}, self._device("route")

    def _dynamics(self) -> Measured:
        copy_bundle(self._artifacts.dynamics(), self.run.weights("dynamics"))
        if self.config.data.path:
            keep_excerpts(
                self.run.excerpts_path,
                self._artifacts.episodes,
                self._artifacts.held_out,
                self.config,
            )
        metrics = read_bundle(self.run.weights("dynamics"))["metrics"]
        named = {f"dynamics/{name.removeprefix('held_out_')}": v for name, v in metrics.items()}
        return named, self._device("dynamics")

    def _plan(self) -> Measured:
        return evaluation_stage(self.run, self.config, self.sources, self.session)

    def _device(self, weights: str) -> dict[str, str]:
        return device_fact([read_bundle(self.run.weights(weights))])

    def _ensure_backbone(self) -> None:
        bundle, source = self.run.weights("backbone"), self.keys.inputs["encode"]
        if not usable(bundle) or read_bundle(bundle)["source_sha256"] != source:
            from swm_ray.runtime.stages.backbone import convert_backbone

            config = self.config.backbone
            if file_digest(file := find_weights(config)) != source:
                raise InputError(f"backbone.weights: {file} is not the file that this run used")
            remove_bundle(bundle)
            convert_backbone(config, file, bundle, source)

    @cached_property
    def _artifacts(self) -> "Artifacts":
        from swm_ray.runtime.artifacts import Artifacts

        return Artifacts(
            self.run, self.keys, self.sources, self.cache, self.session, self.tracker.log_point
        )
