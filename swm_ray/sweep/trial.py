"""What Tune runs for a trial: the method's own pipeline, on the resources that it was given."""

import json
import os
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

import ray
from ray import tune

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.admission import Admission
from swm_ray.cluster.local import wait_passively
from swm_ray.cluster.resources import Loan, Node, Resources
from swm_ray.cluster.worker import restore_home
from swm_ray.config.run import RunConfig
from swm_ray.engine.pipeline import Host, train
from swm_ray.envs.sources import Sources, require_same_copy
from swm_ray.errors import InputError, RunError
from swm_ray.log import notice, redacted
from swm_ray.storage.folders import held
from swm_ray.storage.locations import Locations
from swm_ray.storage.logs import appending
from swm_ray.sweep.metric_names import progress
from swm_ray.sweep.sizes import TrialSize
from swm_ray.sweep.specs import AshaSpec
from swm_ray.tracking.tracker import Recorder

_RELAY_SECONDS = 5
LOCK_SECONDS = 120


class Order(NamedTuple):
    config: RunConfig
    places: Locations
    log: AnyPath
    size: TrialSize
    asha: AshaSpec
    sources: Sources  # as the driver found them
    admission: Admission


class Relay(Recorder):
    """Passes points to the driver, which alone writes to MLflow, and to the scheduler."""

    def __init__(self, order: Order) -> None:
        self._order, self._sent = order, time.monotonic()
        self._pending: dict[str, list[tuple[int, float]]] = {}

    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        for name, points in curves.items():
            self._pending.setdefault(name, []).extend(points)
        result: dict[str, Any] = {}
        if points := curves.get(metric := self._order.asha.metric or "", ()):
            share = progress(self._order.config, metric, points[-1][0])
            result = {"progress": share, "score": points[-1][1]} if 0 < share < 1 else {}
        if result or time.monotonic() - self._sent > _RELAY_SECONDS:
            tune.report(result | {"curves": json.dumps(self._pending)})
            self._pending, self._sent = {}, time.monotonic()


def run_trial(settings: dict[str, Any]) -> None:
    order: Order = settings["order"].open()
    restore_home()
    wait_passively()
    node, size = ray.get_runtime_context().get_node_id(), order.size
    tune.report({"node": node})
    loan = Loan(node, os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    resources = Resources([Node(size.cpus, int(size.gpus > 0))], order.config.runtime, loan)
    try:
        order.admission.require()
    except InputError as error:  # and the log would be on that node's own disk
        tune.report({"cause": str(error)})
        raise
    with appending(order.log) as log, redirect_stderr(log), redirect_stdout(log):
        try:
            # An attempt on a node that has just been lost can hold the folder a little longer.
            with held(order.places.run, LOCK_SECONDS):
                pass
            require_same_copy(order.config, order.sources)
            host = Host(lambda run: nullcontext(Relay(order)), resources, order.sources)
            train(order.config, order.places, None, host)
        except Exception as error:
            tune.report({"cause": _one_line(error)})  # first, as the log may be what failed
            notice(traceback.format_exc())
            raise


def _one_line(error: Exception) -> str:
    """Of a message that holds a worker's traceback, the last line."""
    text = str(error) if isinstance(error, InputError | RunError) else repr(error)
    lines = redacted(text).strip().splitlines() or [type(error).__name__]
    return (lines[-1] if "Traceback" in text or "  File " in text else " ".join(lines))[:500]
