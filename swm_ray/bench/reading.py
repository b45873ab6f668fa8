"""How much of a training step goes to reading its batch."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from swm_ray.bench.results import Machine, Request, Timing
from swm_ray.bench.timing import count_flops, seconds_of, top_operators
from swm_ray.training.learner import Learner
from swm_ray.training.objective import Workers
from swm_ray.training.task import TrainingTask


def time_reading(
    task: TrainingTask[Any], steps: int, request: Request, host: Machine
) -> tuple[Timing, Timing]:
    """The reading in so many steps, and those steps whole.

    Reads and updates take turns as in training, so each read finds the caches as it would there.
    """
    workers = Workers()
    learner = Learner(task, workers, torch.device(host.device))
    batches: list[Any] = []

    def read() -> None:
        batches.append(task.batch(learner.step, workers))

    def update() -> None:
        learner.update(batches.pop())

    def step() -> None:
        read()
        update()

    def lap() -> tuple[float, float]:
        timed = partial(seconds_of, device=host.device)
        reads, updates = zip(*((timed(read), timed(update)) for _ in range(steps)), strict=True)
        return sum(reads), sum(reads) + sum(updates)

    lap()
    reading, whole = map(list, zip(*(lap() for _ in range(request.repeats)), strict=True))
    stepping = Timing(whole, steps * count_flops(step))
    if request.profile:
        stepping = replace(stepping, profile=top_operators(step, host))
    return Timing(reading), stepping
