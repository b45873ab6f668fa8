"""Dreamer's stages: train in an actor that is restarted if it is lost, then evaluate."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from swm_ray.cluster.admission import Admission
from swm_ray.cluster.worker import restore_home
from swm_ray.config.variables import values_for_workers
from swm_ray.dreamer.recorded import recorded_digest
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.workers import DreamerWorkers, dreamer_workers
from swm_ray.engine.context import Context
from swm_ray.engine.init import init_stage
from swm_ray.engine.keys import StageKeys, own_settings
from swm_ray.engine.method import Measured, Stage, StageInput
from swm_ray.errors import InputError
from swm_ray.evaluation.stage import returns_stage
from swm_ray.log import notice
from swm_ray.numerals import readable
from swm_ray.progress import Progress
from swm_ray.storage.bundle import await_bundle
from swm_ray.storage.checkpoints import PROGRESS, CheckpointDir
from swm_ray.storage.run_folder import RunFolder


def _checkpoints(run: RunFolder, keys: StageKeys) -> CheckpointDir:
    return CheckpointDir(run.path / "resume" / keys.lineage("train"), PROGRESS)


def _admit(run: RunFolder, keys: StageKeys) -> None:
    steps = own_settings(keys.config, "train")["train.steps"]
    if (reached := max(_checkpoints(run, keys).checkpoint_steps(), default=0)) > steps:
        raise InputError(
            f"{run.path}: has reached {reached} agent steps, which is more than train.steps "
            f"({steps}). Raise it, or choose another --out"
        )
    done = run.finished.get("train")
    if done and steps > done.settings["train.steps"] and not reached:
        raise InputError(
            f"{run.path}: has no checkpoint under resume/, so it cannot be extended. "
            "Restore that folder, or choose another --out"
        )


def _metrics(config: DreamerConfig) -> Iterator[str]:
    yield from (f"held_out/{name}_loss" for name in ("world_model", "reward", "kl"))
    yield from ["held_out/atc_accuracy"] if config.atc.enabled else []


class _Holder:
    """Only the actor imports RLlib, which takes seconds."""

    def admit(self, admission: Admission) -> None:
        restore_home()
        admission.require()

    def call(self, method: str, *arguments: Any) -> Any:
        from swm_ray.dreamer.rllib.trainer import AlgorithmDriver

        if method == "start":
            self.trainer = AlgorithmDriver()
        return getattr(self.trainer, method)(*arguments)


def _train(context: Context) -> Measured:
    run, config, session, tracker = context.run, context.config, context.session, context.tracker
    lineage, sources = _checkpoints(run, context.keys), context.sources
    others = (CheckpointDir(root, PROGRESS) for root in run.path.glob("resume/*"))
    if not lineage.checkpoint_steps() and any(one.checkpoint_steps() for one in others):
        notice("The failed attempt had other settings or files, so training starts anew")
    if config.train.steps <= config.train.prefill:
        notice("warning: train.steps does not pass train.prefill, so there will be no update")
    shape = dreamer_workers(session.resources())
    if shape.learner.gpu and shape.learner.workers > 1 and config.runtime.cuda_graph:
        notice("warning: several learners cannot use a CUDA graph. One alone is usually faster")
    import ray

    from swm_ray.cluster.pool import explain_failure, lost_too_often, warn_of_hang

    watch = session.watch
    for attempt in range(config.runtime.retries + 1):
        if attempt:
            shape = dreamer_workers(session.resources())
            fewer = config.runtime.model_copy(update={"learners": shape.learner.workers})
            config = config.model_copy(update={"runtime": fewer})
        holder, answer = _start_holder(shape, config), partial(_answer, shape, config)
        try:
            answer(holder.admit.remote(shape.own.admission), runners=0, stalled=True)
            start = holder.call.remote("start", config, shape, run.path, lineage, watch, sources)
            steps, curves, warnings = answer(start, runners=config.runtime.env_runners)
            for warning in warnings:
                notice(f"warning: {warning}")
            tracker.log_curves(curves)
            if config.atc.enabled and not curves["held_out/atc_pairs"][0][1]:
                notice("warning: no sampled episode outlasts atc.offset, so ATC has no pairs")
            if steps:
                notice(f"train: resuming from agent step {steps}")
            if config.data.path and not steps:
                _pretrain(config.data.pretrain, lambda: answer(holder.call.remote("pretrain")))  # noqa: B023
            with Progress("train", config.train.steps, "agent steps", steps) as progress:
                while steps < config.train.steps:
                    asked = time.monotonic()
                    steps, point = answer(holder.call.remote("advance"))
                    if time.monotonic() - asked > (watch.seconds or math.inf):
                        warn_of_hang(watch)  # of an env runner, which RLlib has replaced
                    tracker.log_curves({name: [(steps, value)] for name, value in point.items()})
                    returned = point.get("train/return")
                    progress.update(
                        steps, "" if returned is None else f"return {readable(returned, 3)}"
                    )
            measured: Measured = ray.get(holder.call.remote("finish"))
            await_bundle(run.weights("agent"))
            return measured
        except ray.exceptions.RayTaskError as error:
            if not isinstance(error.cause, ray.exceptions.RayActorError):
                warn_of_hang(watch)
                raise explain_failure(error) from None
            lost = error
        except ray.exceptions.RayError as error:
            lost = error
        finally:
            ray.kill(holder)
        cause = warn_of_hang(watch) or lost
        if attempt < config.runtime.retries:
            notice("A worker was lost. Training starts again from the last checkpoint")
    raise lost_too_often(cause)


def _pretrain(updates: int, advance: Callable[[], int]) -> None:
    with Progress("pretrain", updates, "updates", done := advance()) as progress:
        while done < updates:
            progress.update(done := advance())


def _answer(
    shape: DreamerWorkers, config: DreamerConfig, call: Any, runners: int = 1, stalled: bool = False
) -> Any:
    """Meanwhile the nodes must have room for the learners, and for so many remote env runners."""
    import ray

    from swm_ray.cluster.nodes import NodeWait, first_of

    each, seconds = shape.learner, config.runtime.node_seconds
    waits = [NodeWait(each.cpus, each.gpu, seconds, each.workers)]
    if more := math.ceil(shape.runner_cpus * min(runners, config.runtime.env_runners)):
        waits.append(NodeWait(1, 0, seconds, each.cpus * each.workers + more))
    return ray.get(first_of([call], [] if each.loan else waits, stalled))


def _start_holder(shape: DreamerWorkers, config: DreamerConfig) -> Any:
    import ray

    inherited = shape.learner.runtime_env(process_group=shape.learner.workers > 1)
    # RLlib sends its runners plain settings, which carry no variable's value.
    remote = config.runtime.env_runners or config.runtime.learners > 1
    if remote and (
        values := values_for_workers([config.env.model_dump(), config.model.model_dump()])
    ):
        texts = {name: str(value) for name, value in values.items()}
        inherited = {"env_vars": (inherited or {}).get("env_vars", {}) | texts}
    return ray.remote(_Holder).options(**shape.own.actor_options(), runtime_env=inherited).remote()


TRAIN = Stage(
    "train",
    _train,
    may_need={"init": lambda config: bool(config.init.run)},
    reads=("seed", "precision", "env", "data", "model", "atc", "policy", "train"),
    ignores=("env.name", "env.path", "data.path"),
    input=StageInput("data.path: the data set", lambda config, run: recorded_digest(config)),
    budget="train.steps",
    revision=2,
    weights="agent",
    metrics=_metrics,
    curves={
        "held_out/return": "train.evaluate_episodes",
        "held_out/world_model_loss": None,
        "held_out/atc_accuracy": "atc.enabled",
        "train/return": None,
    },
    admit=_admit,
)
STAGES = (init_stage("agent"), TRAIN, returns_stage("train"))
