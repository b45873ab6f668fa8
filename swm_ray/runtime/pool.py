"""Actors that work through numbered items. A lost actor costs the one item that it held."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import ray
from ray.exceptions import RayError, RayTaskError

from swm_ray.errors import InputError, RunError
from swm_ray.log import notice
from swm_ray.runtime.resources import Shape
from swm_ray.runtime.worker import restore_home, spare_collections

_PATIENCE_SECONDS = 60
_COLOUR = re.compile(r"\x1b\[\d+m")


class Job(Protocol):
    def prepare(self, shape: Shape) -> Callable[[int], bool | None]:
        """Load what the job needs, once an actor. The result does one item, and stores it.

        It returns False to have the item offered again later.
        """


class StageWorker:
    def __init__(self, shape: Shape) -> None:
        restore_home()
        spare_collections()
        self.shape = shape
        self.work: Callable[[int], bool | None]

    def take_up(self, job: Job) -> None:
        self.work = job.prepare(self.shape)

    def do(self, item: int) -> bool | None:
        return self.work(item)


class ActorPool:
    """Keeps its actors between jobs of one shape, because starting one takes seconds."""

    def __init__(self, retries: int) -> None:
        self.retries = retries
        self._shape: Shape | None = None
        self._actors: list[Any] = []

    def run(self, job: Job, items: Sequence[int], shape: Shape) -> Iterator[int]:
        """Yield each item once it is done."""
        if shape != self._shape:
            self.release()
            self._shape = shape
        while len(self._actors) < min(shape.workers, len(items)):
            self._actors.append(self._start(shape))
        waiting, left = deque(items), len(items)
        losses: Counter[int | None] = Counter()
        # Items go only to actors that have answered, so none waits on an unscheduled actor.
        calls = {actor.take_up.remote(job): (actor, None) for actor in self._actors[:left]}
        idle: list[Any] = []
        started = False
        while left:
            call, started = self._next(calls, started), True
            actor, item = calls.pop(call)
            try:
                put_off = ray.get(call) is False
            except RayTaskError as error:
                raise explain_failure(error) from None
            except RayError as error:
                losses[item] += 1
                if losses[item] > self.retries * (1 if item is not None else shape.workers):
                    raise RunError(f"a worker was lost too often: {error}") from None
                notice("A worker was lost. Another takes over its shard")
                ray.kill(actor)
                self._actors[self._actors.index(actor)] = actor = self._start(shape)
                calls[actor.take_up.remote(job)] = actor, None
                waiting.extendleft([] if item is None else [item])
            else:
                idle.append(actor)
                if item is not None and put_off:
                    waiting.append(item)
                elif item is not None:
                    left -= 1
                    yield item
            while idle and waiting:
                actor, following = idle.pop(), waiting.popleft()
                calls[actor.do.remote(following)] = actor, following  # type: ignore[assignment]

    def release(self) -> None:
        """Give the CPUs back, as Ray Train needs."""
        while self._actors:
            ray.kill(self._actors.pop())

    @staticmethod
    def _start(shape: Shape) -> Any:
        return ray.remote(StageWorker).options(**shape.actor_options()).remote(shape)

    @staticmethod
    def _next(calls: dict[Any, Any], started: bool) -> Any:
        while not (ready := ray.wait(list(calls), timeout=_PATIENCE_SECONDS)[0]):
            if not started:
                notice("Waiting for the cluster to start a worker. Other jobs may hold its CPUs")
        return ready[0]


def explain_failure(error: RayTaskError) -> Exception:
    cause = error.cause
    if isinstance(cause, InputError | RunError):
        return cause
    if isinstance(cause, OSError):
        return RunError(f"a worker failed: {cause}")
    return RunError(f"a worker failed:\n{_COLOUR.sub('', str(error)).rstrip()}")
