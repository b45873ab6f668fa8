"""The product's jobs, actors and stores in a scratch folder, with start-up set apart."""

import cProfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from swm_ray.bench.results import Machine, Request
from swm_ray.bench.timing import Contender, count_flops, prepare_host
from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.connect import connect
from swm_ray.cluster.local import joins_cluster
from swm_ray.cluster.pool import ActorPool, Job
from swm_ray.cluster.resources import Resources, WorkerSpec
from swm_ray.config.common import RuntimeConfig
from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.engine.collect import Collect
from swm_ray.engine.sharing import Shared
from swm_ray.errors import InputError
from swm_ray.log import counted
from swm_ray.storage.bundle import remove_bundle
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.backbone_source import source_digest
from swm_ray.swm.jobs.backbone import convert_backbone
from swm_ray.swm.jobs.encode import Encode
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import StoredBackbone

_PROFILE_ROWS = 8


class Chore(NamedTuple):
    """The first items of a job, and the bundle that each one makes."""

    job: Job
    outputs: list[AnyPath]
    runs_model: bool = True

    @classmethod
    def filling(cls, store: Store, job: Job, shards: int, runs_model: bool = True) -> "Chore":
        return cls(Shared(job, store), [store.path(shard) for shard in range(shards)], runs_model)

    def undo(self) -> None:
        for path in self.outputs:
            remove_bundle(path)


class Chores:
    """One config's run folder and stores, which are empty but for the backbone."""

    def __init__(self, root: Path, config: SwmConfig) -> None:
        self.config, self.root, self.run = config, root, RunFolder(root / "run")
        spans = cut(config.data.episodes, config.data.shard_episodes)
        self.episodes = EpisodeStore(root / "episodes", spans)
        self.features = Store(root / "features", spans)
        self.backbone = StoredBackbone(self.run.weights("backbone"), config.backbone)
        convert_backbone(config.backbone, self.backbone.path, source_digest(config.backbone))

    def collect(self, shards: int) -> Chore:
        job = Collect(self.config, self.episodes)
        return Chore.filling(self.episodes, job, shards, runs_model=False)

    def encode(self, shards: int) -> Chore:
        job = Encode(self.backbone, self.episodes, self.features, self.config.runtime.encode_batch)
        return Chore.filling(self.features, job, shards)

    def encoding_flops(self, backbone: Backbone, shards: int) -> int:
        frames = sum(len(self.episodes.array(shard, "extents")) for shard in range(shards))
        one = torch.from_numpy(next(self.episodes.shard_frames(0, 1))).to(backbone.mean.device)
        return frames * count_flops(lambda: backbone(one))


@dataclass(frozen=True)
class Workshop:
    host: Machine
    resources: Resources
    pool: ActorPool
    root: Path

    def shape(self, chore: Chore, workers: int) -> WorkerSpec:
        return self.resources.actors(chore.runs_model)._replace(workers=workers)

    def do(self, chore: Chore, workers: int) -> None:
        chore.undo()
        list(self.pool.run(chore.job, range(len(chore.outputs)), self.shape(chore, workers)))

    def rivals(self, chore: Chore, workers: Mapping[str, int]) -> dict[str, Contender]:
        """The chore on so many workers, which have all started. Their FLOPs are not counted."""
        self.pool.prepare(chore.job, self.shape(chore, max(workers.values())))

        def rival(count: int) -> Contender:
            return Contender(lambda: self.do(chore, count), counted=lambda: None)

        return {name: rival(count) for name, count in workers.items()}

    def profile(self, chore: Chore) -> dict[str, float]:
        """Each function's own share of one item, done in this process as an actor would."""
        try:
            work, profiler = chore.job.prepare(self.shape(chore, 1)), cProfile.Profile()
            for call in (work, lambda item: profiler.runcall(work, item)):  # the first warms up
                remove_bundle(chore.outputs[0])
                call(0)
        finally:
            torch.set_num_threads(self.host.threads)
        entries = sorted(profiler.getstats(), key=lambda entry: -entry.inlinetime)
        total = sum(entry.inlinetime for entry in entries)
        return {
            getattr(entry.code, "co_qualname", str(entry.code)): entry.inlinetime / total
            for entry in entries[:_PROFILE_ROWS]
        }


def configure(env: str, preset: str, settings: Mapping[str, Any]) -> SwmConfig:
    given = {"method": "swm", "preset": preset, **settings}
    config = resolve(env, settings=given.items())
    assert isinstance(config, SwmConfig)
    return config


@contextmanager
def open_workshop(request: Request, workers: int = 1) -> Iterator[Workshop]:
    """Refuses a machine that cannot hold so many workers."""
    if joins_cluster():
        raise InputError("RAY_ADDRESS: a benchmark times this machine's own cores. Unset it")
    host = prepare_host(request)
    _require_cpus(host.threads, workers)
    runtime = RuntimeConfig.model_validate({"device": host.device})
    with tempfile.TemporaryDirectory(prefix="swm-bench-") as root, connect(runtime) as resources:
        # Ray heeds a container's quota of CPUs, which a process cannot tell from its affinity.
        if (cpus := resources.actors(runs_model=False).workers) < host.threads:
            if request.threads:
                raise InputError(
                    f"--threads is {request.threads}, but Ray has {counted(cpus, 'CPU')}"
                )
            _require_cpus(cpus, workers)
            host = prepare_host(request._replace(threads=cpus))
        pool = ActorPool(runtime.retries)
        try:
            yield Workshop(host, resources, pool, Path(root))
        finally:
            pool.release()


def _require_cpus(cpus: int, workers: int) -> None:
    if cpus < workers:
        raise InputError(
            f"this benchmark times {workers} workers, each on its own CPU, and may use only "
            f"{cpus}. Run it on a machine with more, without a lower --threads"
        )
