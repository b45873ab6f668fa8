"""Which settings each stage reads. Cache keys and the rules of resuming both follow from this."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from swm_ray.config.swm import SwmConfig

STAGES = ("collect", "encode", "sae", "dynamics", "plan")
BUDGETS = {
    "collect": "data.episodes",
    "sae": "sae.steps",
    "dynamics": "dynamics.steps",
    "plan": "eval.episodes",
}

_READS = {
    "collect": ("seed", "env.entry_point", "env.kwargs", "data"),
    "encode": ("backbone",),
    "sae": ("data.holdout", "sae"),
    "dynamics": ("data.holdout", "dynamics"),
    "plan": ("planner", "eval.episodes", "eval.seed"),
}


def stages_of(config: SwmConfig, until: str = STAGES[-1]) -> list[str]:
    stages = STAGES[: STAGES.index(until) + 1]
    return [stage for stage in stages if stage != "sae" or config.dynamics.sparse]


def own_settings(config: SwmConfig, stage: str) -> dict[str, Any]:
    """The settings that a stage reads, apart from those of the stages before it."""
    prefixes = tuple(f"{read}." for read in _READS[stage])
    settings = {
        key: value for key, value in config.flat().items() if f"{key}.".startswith(prefixes)
    }
    if stage == "collect":
        del settings["data.holdout"]
    if stage == "plan":
        settings["eval.seed"] = config.eval_seed
    return settings


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class StageKeys:
    """Hashes of all that a stage's output depends on.

    `inputs` holds, by stage, fingerprints of what no setting shows, such as a file's contents.
    """

    def __init__(self, config: SwmConfig, inputs: Mapping[str, str]) -> None:
        self.config, self.inputs = config, inputs

    def output(self, stage: str) -> str:
        return self._key(stage, without=())

    def lineage(self, stage: str) -> str:
        """The same for every budget of the stage, so that a larger one builds on a smaller."""
        # Shards of episodes and of their features serve any number of episodes.
        return self._key(stage, without=(BUDGETS["collect" if stage == "encode" else stage],))

    def _key(self, stage: str, without: tuple[str, ...]) -> str:
        parts = []
        for step in stages_of(self.config, stage):
            settings = own_settings(self.config, step)
            parts.append({key: value for key, value in settings.items() if key not in without})
            parts.append({"input": self.inputs.get(step)})
        return digest(*parts)
