"""Hashes of the settings that each stage reads. Caching and resuming both rest on them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Generic

from swm_ray.config.added import telling_settings
from swm_ray.config.methods import METHODS, Config, RunConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.config.variables import as_written


def stages_of(config: RunConfig, until: str | None = None) -> list[str]:
    stages = list(METHODS[config.method].stages)
    if until:
        stages = stages[: stages.index(until) + 1]
    dense = isinstance(config, SwmConfig) and not config.dynamics.sparse
    return [stage for stage in stages if not (dense and stage == "sae")]


def own_settings(config: RunConfig, name: str) -> dict[str, Any]:
    """The settings that a stage reads, apart from those of the stages before it."""
    stage = METHODS[config.method].stages[name]
    prefixes = tuple(f"{read}." for read in stage.reads)
    return {
        key: value
        for key, value in (telling_settings(config) | {"eval.seed": config.eval_seed}).items()
        if f"{key}.".startswith(prefixes) and key not in stage.ignores
    }


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class StageKeys(Generic[Config]):
    """Hashes of all that a stage's output depends on.

    `inputs` holds, by stage, fingerprints of what no setting shows, such as a file's contents.
    `begun` holds the revisions under which a run has begun stages, and which it keeps.
    """

    def __init__(
        self, config: Config, inputs: Mapping[str, str], begun: Mapping[str, int] = {}
    ) -> None:
        self.config, self.inputs, stages = config, inputs, METHODS[config.method].stages
        self.revisions = {name: begun.get(name, stage.revision) for name, stage in stages.items()}

    def output(self, stage: str) -> str:
        return self._key(stage, without=None)

    def lineage(self, stage: str) -> str:
        """The same for every budget of the stage, so that a larger one builds on a smaller."""
        # Shards of episodes and of their features serve any number of episodes.
        owner = "collect" if stage == "encode" else stage
        return self._key(stage, without=METHODS[self.config.method].stages[owner].budget)

    def _key(self, stage: str, without: str | None) -> str:
        parts, stages = [], METHODS[self.config.method].stages
        for step in stages_of(self.config, stage):
            if stages[step].aside and stage not in (step, [*stages][-1]):
                continue
            settings, revision = own_settings(self.config, step), self.revisions[step]
            if revision == 1:  # as 0.1.0 hashed them
                settings = as_written(settings)
            parts.append({key: value for key, value in settings.items() if key != without})
            parts.append(
                {"input": self.inputs.get(step)} | ({"revision": revision} if revision > 1 else {})
            )
        return digest(*parts)
