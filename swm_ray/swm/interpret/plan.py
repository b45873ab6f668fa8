"""All that is settled about an analysis before torch or Ray is loaded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swm_ray.buckets.path import AnyPath
from swm_ray.config.analyses import settings_under
from swm_ray.data.shards import Store, cut
from swm_ray.engine.collect import held_out, recorded_data, recorded_digest
from swm_ray.engine.inputs import stage_sources
from swm_ray.engine.resume import trained_digests
from swm_ray.envs.sources import Sources
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.planning.settings import PlannerConfig
from swm_ray.seeds import derive_seed
from swm_ray.storage.hub import names_repository, weights_file
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret.conditions import EDITS, Condition
from swm_ray.swm.interpret.keys import PLANNING, SAMPLED, settings_of
from swm_ray.swm.settings import SwmConfig
from swm_ray.version import __version__

REVISION = 4  # raised by every change to this package that changes an analysis
SPLITS = ("training", "held_out")
LPIPS_KEY = "analysis.ssim.lpips_weights"
NOT_VGG = "does not hold VGG-16's `features`. Name torchvision's or timm's weights"

_SHARD_CLIPS = 16
WITHOUT_DYNAMICS = ("probes", "atlas")


def looks_of(config: SwmConfig) -> list[str]:
    looks = config.analysis.shifts.looks if config.env.entry_point else {}
    return [name for name, arguments in looks.items() if arguments]


class Piece(NamedTuple):
    episode: int
    first: int  # step


@dataclass(frozen=True)
class AnalysisPlan:
    """Of a Sparse World Model. Outputs lie under hashes of all that they depend on."""

    run: AnyPath
    config: SwmConfig
    baseline: AnyPath | None
    cache: AnyPath  # of the sample
    folder: AnyPath  # of planning episodes and findings
    sources: Sources

    @cached_property
    def lpips_fault(self) -> str | None:
        """Why there will be no LPIPS. A file that is named and missing is refused instead."""
        if (name := self.config.analysis.ssim.lpips_weights) is None:
            return f"{LPIPS_KEY} is null"
        try:
            weights_file(LPIPS_KEY, name)
        except InputError:
            if not names_repository(name):
                raise
            return f"'{name}' could not be fetched. {LPIPS_KEY} also takes a local file"
        return None

    @cached_property
    def models(self) -> dict[str, AnyPath]:
        """The run whose dynamics work in each space."""
        own = {"sparse" if self.config.dynamics.sparse else "dense": self.run}
        return own | ({"dense": self.baseline} if self.baseline else {})

    @property
    def cannot_plan(self) -> str | None:
        if not self.config.env.entry_point:
            return "the run has no simulator to carry plans out"
        return None if self.config.analysis.tasks else "analysis.tasks is 0"

    def conditions(self, part: str) -> list[Condition]:
        """Those under which a part has each model plan."""
        kinds: list[dict[str, Any]] = []
        if part == "interventions":
            kinds = [{"edit": edit} for edit in (None, *EDITS)]
        if part == "shifts" and looks_of(self.config):
            kinds = [
                {"look": look, "drops": drops}
                for look in (None, *looks_of(self.config))
                for drops in (False, True)
            ]
        spaces = () if self.cannot_plan else self.models
        return [Condition(space, **kind) for space in spaces for kind in kinds]

    @cached_property
    def pieces(self) -> dict[str, list[Piece]]:
        """The clips of each split. Of recordings they don't overlap, and are drawn at random."""
        data, settings = self.config.data, self.config.analysis
        held = held_out(RunFolder(self.run), self.config)
        frameskip = self.config.dynamics.frameskip
        lengths = recorded_data(self.config).lengths if data.path else None

        def draw(episodes: list[int], most: int) -> list[Piece]:
            if lengths is None:
                return [Piece(episode, 0) for episode in episodes[:most]]
            span = settings.clip_steps * frameskip
            every = [
                Piece(n, at) for n in episodes for at in range(0, lengths[n] - frameskip, span)
            ]
            order = np.random.default_rng(derive_seed(self.config.seed, "clips")).permutation(
                len(every)
            )
            return [every[number] for number in order[:most]]

        return {
            "training": draw(np.flatnonzero(~held).tolist(), settings.training_clips),
            "held_out": draw(np.flatnonzero(held).tolist(), settings.held_out_clips),
        }

    @property
    def planner(self) -> PlannerConfig:
        blind = {"proprio_weight": 0.0} if self.config.analysis.pixels_alone else {}
        return self.config.planner.model_copy(update=blind)

    def sample(self, split: str) -> Store:
        root = self.cache / "samples" / self.sample_key / split
        return Store(root, cut(len(self.pieces[split]), _SHARD_CLIPS))

    @cached_property
    def sample_key(self) -> str:
        """Runs that differ in their SAE or dynamics alone share a sample, and so a decoder."""
        keys = [*SAMPLED, "data.holdout", "dynamics.frameskip", "decoder.image_size"]
        keys += ["eval.collector"] if self.config.data.rounds else []
        encoded = RunFolder(self.run).finished["encode"].key
        inputs = stage_sources(self.config, "collect", self.sources), recorded_digest(self.config)
        return digest(encoded, inputs, settings_under(self.config, *keys), __version__, REVISION)

    def finding_path(self, part: str) -> AnyPath:
        runs = [self.run] if part in WITHOUT_DYNAMICS else self.models.values()
        lpips = part == "ssim" and self.lpips_fault is None
        parts = [self._digests[run] for run in runs], settings_of(self.config, part), lpips
        return self.folder / f"{part}-{digest(self.sample_key, self._rule, *parts)}"

    def attempts_path(self, condition: Condition) -> AnyPath:
        """The same for any number of tasks, and for any other conditions beside this one."""
        analysis = self.config.analysis
        made = (
            condition.edit
            and [analysis.interventions.model_dump(), condition.space, self.sample_key],
            condition.look and analysis.shifts.looks[condition.look],
            condition.drops and [analysis.shifts.moved_share, self.sample_key],
        )
        search = settings_under(self.config, *PLANNING, "seed", "data.")
        model = self._digests[self.models[condition.space]]
        return self.folder / "attempts" / digest(model, search, self._rule, condition.edit, made)

    @cached_property
    def _digests(self) -> dict[AnyPath, list[str]]:
        runs = map(RunFolder, self.models.values())
        return {run.path: trained_digests(run, run.config()) for run in runs}

    @cached_property
    def _rule(self) -> str:
        return digest(self.sources, __version__, REVISION)
