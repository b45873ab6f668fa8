"""A round trains a small model on the episodes so far, and collects more with it.

It sees the run as a run of its own, so the usual jobs serve it unchanged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from swm_ray.buckets.path import AnyPath
from swm_ray.hashing import digest
from swm_ray.planning.settings import CemConfig, MpcConfig, PlannerConfig
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.settings import SwmConfig
from swm_ray.tracking.tracker import Recorder

if TYPE_CHECKING:
    from swm_ray.engine.context import Context

TRAINED = ("compress", "dynamics")

# For a user's collector that plans to goals. The best of few candidates is noisy, which explores.
_SEARCH = CemConfig(samples=48, elites=6, iterations=2, spread=0.4, hold=True, result="best")


def round_name(number: int) -> str:
    return f"round{number}"


class RoundFolder(RunFolder):
    """The run's backbone and SAE, and the round's own other weights."""

    def __init__(self, path: AnyPath, number: int) -> None:
        super().__init__(path)
        self.number = number
        shared = ("collect", "init", "encode", "sae")
        self.finished = {name: done for name, done in self.finished.items() if name in shared}

    def weights(self, name: str) -> AnyPath:
        is_shared = name in ("backbone", "sae")
        return super().weights(name if is_shared else f"{round_name(self.number)}-{name}")


class _RoundRecorder(Recorder):
    """Under the final stages' names, a round's curves would hide theirs, and mislead ASHA."""

    def __init__(self, recorder: Recorder, number: int) -> None:
        self._recorder, self._prefix = recorder, f"{round_name(number)}-"

    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        self._recorder.log_curves({self._prefix + name: own for name, own in curves.items()})


def round_config(config: SwmConfig) -> SwmConfig:
    """Of the run's planner it has only the horizon, so a sweep over searches shares its rounds."""
    rounds, controller = config.rounds, MpcConfig(execute=1, on_time=True, cem_iterations=None)
    steps = {"compress": rounds.compress_steps, "dynamics": rounds.steps}
    sections = {k: getattr(config, k).model_copy(update={"steps": n}) for k, n in steps.items()}
    planner = PlannerConfig(
        cost="nearest",
        horizon=config.planner.horizon,
        chunk=_SEARCH.samples,
        cem=_SEARCH,
        mpc=controller,
    )
    unbounded = config.eval.model_copy(update={"budget": None})
    return config.model_copy(update=sections | {"planner": planner, "eval": unbounded})


def in_round(context: "Context", number: int) -> "Context":
    run, config = RoundFolder(context.run.path, number), round_config(context.config)
    return replace(context, run=run, config=config, tracker=_RoundRecorder(context.tracker, number))


def round_key(context: "Context", number: int) -> str:
    """Of the episodes that it collects: by its weights themselves, which rounding changes."""
    weights = map(RoundFolder(context.run.path, number).weights_digest, TRAINED)
    return digest(context.keys.output(round_name(number)), *weights)
