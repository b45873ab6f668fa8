"""Feeding a queue of trials to Ray Tune, and following them."""

import json
import logging
import os
from contextlib import ExitStack, redirect_stdout
from typing import Any

from ray import tune

from swm_ray.cluster.admission import Admission
from swm_ray.cluster.nodes import NodeWait
from swm_ray.cluster.resources import Resources
from swm_ray.cluster.worker import Parcel
from swm_ray.engine.resume import claim
from swm_ray.log import notice, redacted
from swm_ray.numerals import readable
from swm_ray.storage.leftovers import driver_scratch
from swm_ray.storage.locations import locate
from swm_ray.storage.sweep_folder import TrialRecord
from swm_ray.sweep.ledger import Ledger
from swm_ray.sweep.queue import Queue
from swm_ray.sweep.scheduler import GroupedAsha
from swm_ray.sweep.sizes import TrialSize
from swm_ray.sweep.trial import LOCK_SECONDS, Order, run_trial
from swm_ray.sweep.trials import Trial

_SPARE = 16
_LOST = "its process or its node was lost"
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would end an interrupted sweep as if it were done
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the sweep's own folder is what resumes
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _Live:
    """Tune pickles its searcher, scheduler and callbacks. These hold threads, and are left out."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()

    def __deepcopy__(self, memo: object) -> "_Live":
        return self


class _Searcher(_Live, tune.search.Searcher):  # type: ignore[misc]
    def __init__(self, queue: Queue, size: TrialSize, limit: int, admission: Admission) -> None:
        super().__init__()
        self.queue, self.size, self.left, self.admission = queue, size, limit, admission
        self.trials: dict[str, Trial] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self.left or (trial := self.queue.next()) is None:
            return self.FINISHED
        self.left -= 1
        self.trials[trial_id], folder = trial, self.queue.folder.path
        # On a cluster, a killed driver's trial holds its folder a little longer.
        with claim(self.queue.run(trial.name), trial.config, LOCK_SECONDS):
            pass  # which gives the run the identity that MLflow knows it by
        places, log = locate(trial.config, folder / trial.name), self.queue.folder.log(trial.name)
        asha, sources = self.queue.design.spec.asha, self.queue.sources[trial.name]
        order = Order(trial.config, places, log, self.size, asha, sources, self.admission)
        return {"order": Parcel(order)}

    def record(self, trial_id: str) -> TrialRecord:
        return self.queue.record(self.trials[trial_id].name)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback does all that there is to do."""

    def get_state(self) -> dict[str, Any]:
        return {}


class _Follower(_Live, tune.Callback):  # type: ignore[misc]
    def __init__(self, searcher: _Searcher, ledger: Ledger, wait: NodeWait) -> None:
        self._wait = wait
        self.searcher, self.queue, self.ledger = searcher, searcher.queue, ledger
        self._causes: dict[str, str] = {}

    def on_step_end(self, trials: list[Any], **info: Any) -> None:
        self._wait.tick(stalled=all(trial.status != "RUNNING" for trial in trials))

    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        if result.get("__duplicate__"):
            return
        ours = self.searcher.trials[trial.trial_id]
        self.ledger.child(ours).log_curves(json.loads(result.get("curves", "{}")))
        self._causes[trial.trial_id] = result.get("cause", _LOST)
        if "node" in result:
            record = self.queue.record(ours.name)
            record.nodes.append(result["node"])
            record.error = None
            self.queue.folder.save()
            self._tell("started", ours, f"on node {result['node'][:8]}")

    def on_trial_recover(self, trial: Any, **info: Any) -> None:
        self._tell("retrying", self.searcher.trials[trial.trial_id], self._cause(trial))

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        self._end(trial, self._cause(trial))

    def on_trial_complete(self, trial: Any, **info: Any) -> None:
        self._end(trial, None)

    def _cause(self, trial: Any) -> str:
        return redacted(self._causes.pop(trial.trial_id, _LOST))

    def _end(self, trial: Any, error: str | None) -> None:
        ours, record = self.searcher.trials[trial.trial_id], self.searcher.record(trial.trial_id)
        note, record.error = error or "", error
        if error:
            record.status = "failed"
        elif record.status == "pruned":
            note = f"at {record.judged[-1][0]:.0%} of its budget"
        else:
            record.status, metric = "finished", self.queue.folder.metric
            score = self.queue.run(ours.name).score(metric)
            note = f"has no {metric}" if score is None else f"{metric} {readable(score)}"
        self.ledger.end(ours)
        self.queue.folder.save()
        self._tell(record.status, ours, note)

    def _tell(self, event: str, trial: Trial, note: str) -> None:
        ended = sum(self.queue.record(name).status != "pending" for name in self.queue.trials)
        notice(f"[{ended}/{self.queue.total}] {event:<8} {trial.name}  {note}")


def run_trials(
    queue: Queue, ledger: Ledger, size: TrialSize, limit: int, resources: Resources
) -> None:
    for name, value in _TUNE_ENVIRONMENT.items():
        os.environ[name] = value
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    spec, searcher = queue.design.spec, _Searcher(queue, size, limit, resources.admission)
    wait = NodeWait(size.cpus, size.gpus, resources.runtime.node_seconds)
    # An adaptive search must not choose points before there is room for them. Any other keeps
    # more trials waiting than fit, which is what makes an autoscaler add nodes.
    at_once = min(queue.at_once(limit), size.places + (0 if queue.design.adaptive else _SPARE))
    scheduler = None
    if spec.asha.metric:
        scheduler = _Asha(spec.asha, queue.folder.trials, searcher.record)
    with ExitStack() as stack:
        scratch = stack.enter_context(driver_scratch())
        stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        tune.Tuner(
            tune.with_resources(run_trial, tune.PlacementGroupFactory([size.request()])),
            tune_config=tune.TuneConfig(
                num_samples=-1,
                search_alg=searcher,
                scheduler=scheduler,
                max_concurrent_trials=at_once,
                reuse_actors=False,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=f"swm-{scratch.name.split('-')[1]}",
                storage_path=str(scratch),
                failure_config=tune.FailureConfig(max_failures=resources.runtime.retries),
                callbacks=[_Follower(searcher, ledger, wait)],
                verbose=0,
            ),
        ).fit()


class _Asha(_Live, GroupedAsha):
    pass
