"""The CPUs and GPUs of Dreamer's learners and env runners."""

import math
from typing import NamedTuple

from swm_ray.cluster.resources import MOST_THREADS, Resources, WorkerSpec
from swm_ray.dreamer.settings import DreamerRuntimeConfig
from swm_ray.errors import InputError


class DreamerWorkers(NamedTuple):
    learner: WorkerSpec
    runner_cpus: float

    @property
    def own(self) -> WorkerSpec:
        """Of the actor that holds the algorithm. A single learner lives inside it."""
        return (
            self.learner
            if self.learner.workers == 1
            else WorkerSpec(1, 0, False, admission=self.learner.admission)
        )


def dreamer_workers(resources: Resources) -> DreamerWorkers:
    """Runners and learners take turns, so runners share CPUs where there are too few."""
    runtime, total = resources.runtime, resources.places(1, gpu=False)
    assert isinstance(runtime, DreamerRuntimeConfig)
    most = max(1, min(MOST_THREADS, (total - runtime.env_runners) // runtime.learners))
    wanted = [runtime.threads] if runtime.threads else range(most, 0, -1)
    threads = next(
        (n for n in wanted if resources.places(n, resources.gpu) >= runtime.learners), None
    )
    if threads is None:
        raise InputError(
            f"runtime.threads is {runtime.threads}, but the nodes cannot give that many CPUs "
            "to each learner. Lower it, or leave it null"
        )
    free = 0 if resources.loan else total - threads * runtime.learners
    share = 100 // math.ceil(max(1, runtime.env_runners) / free) / 100 if free else 0
    return DreamerWorkers(resources.spec(runtime.learners, threads, resources.gpu), share)
