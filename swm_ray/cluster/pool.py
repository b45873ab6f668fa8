"""Actors that work through numbered items. A lost actor costs the one item that it held."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

import ray
from ray.exceptions import RayError, RayTaskError

from swm_ray.cluster.nodes import NodeWait, alive, first_of, on_node
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import Parcel, restore_home
from swm_ray.envs.deadline import EnvTimeout
from swm_ray.errors import InputError, RunError
from swm_ray.log import notice

_HANG_NOTE_SECONDS = 20
_COLOUR = re.compile(r"\x1b\[\d+m")


class Job(Protocol):
    def prepare(self, shape: WorkerSpec) -> Callable[[int], bool | None]:
        """Load what the job needs, once an actor. The result does one item, and stores it.

        It returns False to have the item offered again later.
        """


class StageWorker:
    def __init__(self, shape: WorkerSpec, watch: EnvTimeout | None) -> None:
        restore_home()
        self.shape, self.watch = shape, watch
        self.work: Callable[[int], bool | None]

    def take_up(self, job: Parcel) -> None:
        self.shape.admission.require()
        if self.watch:
            self.watch.begin()
        self.work = job.open().prepare(self.shape)

    def do(self, item: int) -> bool | None:
        return self.work(item)

    def answer(self) -> None:
        """Shows that it is alive."""


class ActorPool:
    """Keeps its actors between jobs of one shape, because starting one takes seconds."""

    def __init__(
        self, retries: int, watch: EnvTimeout | None = None, node_seconds: float = math.inf
    ) -> None:
        self.retries, self.watch, self.node_seconds = retries, watch, node_seconds
        self._each: WorkerSpec | None = None  # what one actor holds
        self._actors: list[Any] = []
        self._ready: Job | None = None  # what every actor has taken up already

    @property
    def cpus(self) -> int:
        """Those that the actors hold."""
        return len(self._actors) * self._each.cpus if self._each else 0

    def prepare(self, job: Job, shape: WorkerSpec) -> None:
        """Wait until all workers have taken the job up. Runs of it then hold no start-up."""
        self._hire(shape, shape.workers)
        self._ready = None
        try:
            ray.get([actor.take_up.remote(Parcel(job)) for actor in self._actors])
        except RayTaskError as error:
            raise explain_failure(error) from None
        except RayError as error:
            raise RunError(f"a worker was lost: {error}") from None
        self._ready = job

    def run(self, job: Job, items: Sequence[int], shape: WorkerSpec) -> Iterator[int]:
        """Yield each item once it is done."""
        crew = self._hire(shape, min(shape.workers, len(items)))
        waiting, left = deque(items), len(items)
        losses: Counter[int | None] = Counter()
        calls: dict[Any, tuple[Any, int | None]] = {}
        hung = None
        idle, waits = (
            crew,
            [] if shape.loan else [NodeWait(shape.cpus, shape.gpu, self.node_seconds)],
        )
        if job is not self._ready:
            # Items go only to actors that have answered, so none waits on an unscheduled actor.
            calls = {actor.take_up.remote(Parcel(job)): (actor, None) for actor in crew}
            idle, self._ready = [], None
        while left:
            while idle and waiting:
                actor, following = idle.pop(), waiting.popleft()
                calls[actor.do.remote(following)] = actor, following
            stalled = all(held is None for _, held in calls.values())
            actor, item = calls.pop(call := first_of([*calls], waits, stalled))
            try:
                put_off = ray.get(call) is False
            except RayTaskError as error:
                raise explain_failure(error) from None
            except RayError as error:
                losses[item] += 1
                # Workers that hang together leave one note between them, so it is remembered.
                hung = warn_of_hang(self.watch) or hung
                if losses[item] > self.retries * (1 if item is not None else shape.workers):
                    raise lost_too_often(hung or error) from None
                notice("A worker was lost. Another takes over its shard")
                ray.kill(actor)
                self._actors[self._actors.index(actor)] = actor = self._start(shape)
                calls[actor.take_up.remote(Parcel(job))] = actor, None
                waiting.extendleft([] if item is None else [item])
                while idle:  # which may have gone with the same node
                    calls[idle[-1].answer.remote()] = idle[-1], None
                    idle.pop()
            else:
                idle.append(actor)
                if item is not None and put_off:
                    waiting.append(item)
                elif item is not None:
                    left -= 1
                    yield item

    def release(self) -> None:
        """Give the CPUs back, as Ray Train needs."""
        while self._actors:
            ray.kill(self._actors.pop())

    def _hire(self, shape: WorkerSpec, count: int) -> list[Any]:
        if self._each != (each := shape._replace(workers=1)):
            self.release()
            self._each = each
        while len(self._actors) < count:
            self._actors.append(self._start(shape))
            self._ready = None
        return self._actors[:count]

    def _start(self, shape: WorkerSpec) -> Any:
        options = shape.actor_options() | {"runtime_env": shape.runtime_env()}
        return ray.remote(StageWorker).options(**options).remote(shape, self.watch)


def warn_of_hang(watch: EnvTimeout | None) -> str | None:
    """A worker leaves its note on its own node."""
    if not watch:
        return None
    findings, here = [watch.finding()], ray.get_runtime_context().get_node_id()
    others = [node for node in alive() if node["NodeID"] != here and "CPU" in node["Resources"]]
    if calls := [on_node(node, lambda: watch.finding()) for node in others]:
        for call in ray.wait(calls, num_returns=len(calls), timeout=_HANG_NOTE_SECONDS)[0]:
            with suppress(RayError):
                findings.append(ray.get(call))
    if finding := next(filter(None, findings), None):
        notice(f"warning: {finding}")
    return finding


def lost_too_often(cause: object) -> RunError:
    return RunError(f"a worker was lost more often than runtime.retries allows: {cause}")


def explain_failure(error: RayTaskError) -> Exception:
    cause = error.cause
    if isinstance(cause, InputError | RunError):
        return cause
    if isinstance(cause, OSError):
        return RunError(f"a worker failed: {cause}")
    return RunError(f"a worker failed:\n{_COLOUR.sub('', str(error)).rstrip()}")
