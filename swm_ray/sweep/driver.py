"""`swm-ray tune`: run what is missing of a sweep, then compare its trials."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.connect import connect
from swm_ray.cluster.local import joins_cluster
from swm_ray.cluster.resources import this_machine
from swm_ray.compare.output import Written, write_comparison
from swm_ray.config.methods import find_method
from swm_ray.config.variables import hide_in_settings
from swm_ray.engine.inputs import dataset_records
from swm_ray.engine.keys import uses_cache
from swm_ray.engine.method import Ranking
from swm_ray.errors import InputError
from swm_ray.log import counted, notice
from swm_ray.storage.files import writing
from swm_ray.storage.folders import check_empty, held
from swm_ray.storage.leftovers import remove_leftovers
from swm_ray.storage.locations import locate
from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import INDEX, SweepFolder
from swm_ray.sweep.ledger import Ledger
from swm_ray.sweep.queue import Queue
from swm_ray.sweep.sizes import trial_size
from swm_ray.sweep.trials import Design, Trial


def open_queue(design: Design, listed: list[Trial], ranking: Ranking, out: AnyPath) -> Queue:
    """Reads the folder, and refuses trials that contradict it. Nothing is written."""
    spec = hide_in_settings(design.spec.model_dump(mode="json", exclude_defaults=True))
    spec["method"] = design.method
    if not (out / INDEX).exists():
        check_empty(out, "a sweep")
        return Queue(
            design, SweepFolder(out, secrets.token_hex(8), out.name, *ranking, spec, []), listed
        )
    folder = SweepFolder.open(out)
    if folder.spec["method"] != design.method:
        raise InputError(f"{out}: holds a sweep of another method. Choose another --out")
    folder.metric, folder.mode, folder.spec = *ranking, spec
    for record in folder.trials:
        with suppress(InputError):  # the queue names a trial's damage
            design.first_release = (
                design.first_release or RunFolder(out / record.name).first_release
            )
    return Queue(design, folder, [*map(design.as_begun, listed)])


def run_sweep(
    design: Design, listed: list[Trial], ranking: Ranking, out: AnyPath, limit: int | None
) -> tuple[Queue, Written]:
    configs, spec = [trial.config for trial in listed], design.spec
    if not joins_cluster():
        trial_size(spec.resources, configs, [this_machine()], 1)
    runtime, places = configs[0].runtime, locate(configs[0], out)
    with writing(out), _claimed(design, listed, ranking, out) as queue:
        notice(f"Sweep folder: {out}")
        left = len(queue.waiting) + queue.total - len(queue.trials)
        if left < queue.total:
            notice(f"{queue.total - left} of {queue.total} trials are done already")
        left = min(left, limit or left)
        with Ledger(queue, runtime.experiment, places.tracking) as ledger:
            if left:
                find_method(design.method).download(configs)
                caches = {locate(config, out).cache for config in filter(uses_cache, configs)}
                records = {file for config in configs for file in dataset_records(config)}
                with connect(runtime, [out, *caches], [*records]) as resources:
                    from swm_ray.sweep.tuner import run_trials

                    at_once = queue.at_once(left)
                    size = trial_size(spec.resources, configs, resources.nodes, at_once)
                    notice(
                        f"{counted(left, 'trial')} to run, {min(at_once, size.places)} at a time, "
                        f"each on {counted(size.cpus, 'CPU')} and {counted(size.gpus, 'GPU')}. "
                        f"Logs: {queue.folder.log('*')}"
                    )
                    run_trials(queue, ledger, size, left, resources)
            queue.settle()
            queue.folder.save()
            written = write_comparison([out], out / "comparison")
            ledger.conclude(written.files)
    return queue, written


@contextmanager
def _claimed(
    design: Design, listed: list[Trial], ranking: Ranking, out: AnyPath
) -> Iterator[Queue]:
    if not (out / INDEX).exists():
        check_empty(out, "a sweep")  # before a lock is left among somebody's files
    with held(out):
        queue = open_queue(design, listed, ranking, out)
        for folder in (out, out / "comparison"):
            remove_leftovers(folder)
        queue.folder.save()
        yield queue
