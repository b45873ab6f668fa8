"""`train dreamer`: train in an actor that is restarted if it is lost, then evaluate."""

from functools import partial
from typing import Any

from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.variables import values_for_workers
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.sources import Sources
from swm_ray.errors import InputError
from swm_ray.fingerprints import run_keys
from swm_ray.log import notice
from swm_ray.runtime.analysis import analyse_after_training
from swm_ray.runtime.evaluation import evaluation_stage
from swm_ray.runtime.lineage import Lineage
from swm_ray.runtime.locations import Locations
from swm_ray.runtime.pipeline import Host, Measured, compute, publish
from swm_ray.runtime.progress import Progress
from swm_ray.runtime.resources import DreamerShape
from swm_ray.runtime.session import Session
from swm_ray.runtime.tracking import Recorder


def train_dreamer(
    config: DreamerConfig, places: Locations, until: str | None, host: Host
) -> RunFolder:
    run, sources = RunFolder(places.run), host.sources
    keys = run_keys(run, config, sources)
    lineage = Lineage(run.path / "resume" / keys.lineage("train"))
    if (reached := max(lineage.checkpoint_steps(), default=0)) > config.train.steps:
        raise InputError(
            f"{run.path}: has reached {reached} agent steps, which is more than train.steps "
            f"({config.train.steps}). Raise it, or choose another --out"
        )
    done = run.finished.get("train")
    if done and config.train.steps > done.settings["train.steps"] and not reached:
        raise InputError(
            f"{run.path}: has no checkpoint under resume/, so it cannot be extended. "
            "Restore that folder, or choose another --out"
        )
    with run.claim(config):
        notice(f"Run folder: {run.path}")
        if not (reached or done) and any(run.path.glob("resume/*/checkpoints/[0-9]*")):
            notice("The failed attempt had other settings or files, so training starts anew")
        if config.train.steps <= config.train.prefill:
            notice("warning: train.steps does not pass train.prefill, so there will be no update")
        with (
            host.track(run) as tracker,
            Session(config.runtime, [run.path], host.resources) as session,
        ):
            if "train" not in run.finished:
                work = partial(_train, run, config, sources, lineage, session, tracker)
                compute(run, keys, sources, "train", work)
            if until != "train" and "evaluate" not in run.finished:
                work = partial(evaluation_stage, run, config, sources, session)
                compute(run, keys, sources, "evaluate", work)
            publish(run, config, tracker)
            analyse_after_training(run, config, sources, places.cache, session, tracker)
    return run


class _Holder:
    """Only the actor imports RLlib, which takes seconds."""

    def call(self, method: str, *arguments: Any) -> Any:
        from swm_ray.runtime.rllib.trainer import Trainer

        if method == "start":
            self.trainer = Trainer()
        return getattr(self.trainer, method)(*arguments)


def _train(
    run: RunFolder,
    config: DreamerConfig,
    sources: Sources,
    lineage: Lineage,
    session: Session,
    tracker: Recorder,
) -> Measured:
    shape = session.resources.dreamer()
    import ray

    from swm_ray.runtime.pool import explain_failure, lost_too_often, warn_of_hang

    watch = session.watch
    for attempt in range(config.runtime.retries + 1):
        holder = _start_holder(shape, config)
        try:
            start = holder.call.remote("start", config, shape, run.path, lineage, watch, sources)
            steps, curves, warnings = ray.get(start)
            for warning in warnings:
                notice(f"warning: {warning}")
            tracker.log_curves(curves)
            if config.atc.enabled and not curves["held_out/atc_pairs"][0][1]:
                notice("warning: no sampled episode outlasts atc.offset, so ATC has no pairs")
            if steps:
                notice(f"train: resuming from agent step {steps}")
            with Progress("train", config.train.steps, "agent steps", steps) as progress:
                while steps < config.train.steps:
                    steps, point = ray.get(holder.call.remote("advance"))
                    warn_of_hang(watch)  # of an env runner, which RLlib has replaced
                    tracker.log_curves({name: [(steps, value)] for name, value in point.items()})
                    returned = point.get("train/return")
                    progress.update(steps, "" if returned is None else f"return {returned:.3g}")
            return ray.get(holder.call.remote("finish"))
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


def _start_holder(shape: DreamerShape, config: DreamerConfig) -> Any:
    import ray

    inherited = shape.learner.runtime_env(process_group=shape.learner.workers > 1)
    # RLlib sends its runners plain settings, which carry no variable's value.
    if config.runtime.env_runners and (values := values_for_workers(config.env.kwargs)):
        texts = {name: str(value) for name, value in values.items()}
        inherited = {"env_vars": (inherited or {}).get("env_vars", {}) | texts}
    return ray.remote(_Holder).options(**shape.own.actor_options(), runtime_env=inherited).remote()
