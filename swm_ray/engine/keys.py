"""Hashes of all that each stage reads. Caching and resuming both rest on them."""

from collections.abc import Mapping
from typing import Any

from swm_ray.config.methods import find_method
from swm_ray.config.run import RunConfig
from swm_ray.config.variables import as_written
from swm_ray.engine.method import Stage
from swm_ray.hashing import digest


def stage_named(config: RunConfig, name: str) -> Stage:
    return next(stage for stage in find_method(config.method).stages if stage.name == name)


def stages_of(config: RunConfig, until: str | None = None) -> list[str]:
    """The names of those that a run goes through, in order."""
    stages = list(find_method(config.method).stages)
    if until:
        stages = stages[: [stage.name for stage in stages].index(until) + 1]
    return [stage.name for stage in stages if stage.wanted(config)]


def uses_cache(config: RunConfig) -> bool:
    return any(stage.cached for stage in find_method(config.method).stages)


def budgets(config: RunConfig) -> list[str]:
    return [stage.budget for stage in find_method(config.method).stages if stage.budget]


def own_settings(config: RunConfig, name: str) -> dict[str, Any]:
    """The settings that a stage reads, apart from those of the stages that it needs."""
    stage = stage_named(config, name)
    prefixes = tuple(f"{read}." for read in stage.reads)
    return {
        key: value
        for key, value in (config.hashed_settings() | {"eval.seed": config.eval_seed}).items()
        if f"{key}.".startswith(prefixes) and key not in stage.ignores
    }


class StageKeys:
    """Hashes of all that a stage's output depends on.

    `inputs` holds, by stage, fingerprints of what no setting shows, such as a file's contents.
    `begun` holds the revisions under which a run has begun stages, and which it keeps.
    """

    def __init__(
        self, config: RunConfig, inputs: Mapping[str, str | None], begun: Mapping[str, int] = {}
    ) -> None:
        self.config, self.inputs, stages = config, inputs, find_method(config.method).stages
        self.revisions = {stage.name: begun.get(stage.name, stage.revision) for stage in stages}

    def output(self, stage: str, without: str | None = None) -> str:
        """The same for every value of the key `without`."""
        parts = []
        for step in self._upstream(stage):
            settings, revision = own_settings(self.config, step), self.revisions[step]
            if revision == 1:  # as 0.1.0 hashed them
                settings = as_written(settings)
            parts.append({key: value for key, value in settings.items() if key != without})
            parts.append({"input": self.inputs.get(step)})
            parts[-1] |= {"revision": revision} if revision > 1 else {}
        return digest(*parts)

    def lineage(self, stage: str) -> str:
        """The same for every budget of the stage, so that a larger one builds on a smaller."""
        return self.output(stage, without=stage_named(self.config, stage).budget)

    def _upstream(self, name: str) -> list[str]:
        """The stage and all that it builds on, in order."""
        needed = {name}
        for stage in reversed(find_method(self.config.method).stages):
            if stage.name in needed:
                needed |= {
                    *stage.needs,
                    *(k for k, if_ in stage.may_need.items() if if_(self.config)),
                }
        return [step for step in stages_of(self.config) if step in needed]
