"""`bench scale`: the actors' stages on two workers against one, and the cost of reading batches."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.bench.cold import time_cold_reading
from swm_ray.bench.reading import time_reading
from swm_ray.bench.results import Request, Result, Timing
from swm_ray.bench.timing import race
from swm_ray.bench.workshop import Chore, Chores, Workshop, configure, open_workshop
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import Split
from swm_ray.errors import InputError
from swm_ray.storage.bundle import copy_bundle, remove_bundle
from swm_ray.storage.evaluations import episode_path
from swm_ray.swm.jobs.dynamics import DynamicsTask
from swm_ray.swm.jobs.encode import EncodeViews
from swm_ray.swm.jobs.episodes import PlanEpisodes
from swm_ray.swm.jobs.route import FitRoute
from swm_ray.swm.jobs.sae import SaeTask, Sparsify
from swm_ray.training.read_ahead import MOST_STEPS
from swm_ray.training.task import TrainingTask
from swm_ray.training.tensors import save_model


class _Amounts(NamedTuple):
    """Of one repeat."""

    collected_shards: int
    encoded_shards: int
    episodes: int
    updates: int  # a multiple of the batches that are read at once, so every repeat reads alike


_AMOUNTS = {
    "smoke": _Amounts(2, 2, 2, MOST_STEPS),
    "cpu": _Amounts(8, 4, 4, 2 * MOST_STEPS),
    "paper": _Amounts(60, 2, 2, 4),
}
# The paper's models and number of shards, in amounts that a CPU gets through.
_PAPER: Mapping[str, Any] = {
    "data": {"episodes": 120, "shard_episodes": 1},
    "sae": {"patches": None, "view_frames": 16},
    "route.transitions": 64,
    "dynamics.batch": 4,
    "planner": {"max_replans": 1, "cem": {"samples": 2, "elites": 2}, "mpc.cem_iterations": 1},
}
_WORKERS = 2
_NOTE = (
    "speedup is the smallest of the three stages'. The SAE and dynamics are untrained, so an "
    "episode seldom ends before its last plan. Batches are read from stores with the preset's "
    "number of shards, which are copies of the encoded ones."
)


def measure(request: Request) -> Result:
    if request.device == "cuda" and torch.cuda.device_count() < _WORKERS:
        raise InputError("--device is cuda, but two workers need two GPUs. Use 'auto' or 'cpu'")
    if torch.cuda.device_count() < _WORKERS:
        request = request._replace(device="cpu")
    config = configure("wall", request.preset, _PAPER if request.preset == "paper" else {})
    amounts = _AMOUNTS[request.preset]
    timings: dict[str, Timing] = {}
    figures: dict[str, float] = {}

    def compare(name: str, chore: Chore, flops: int | None = None) -> None:
        rivals = shop.rivals(chore, {f"{name}_one_worker": 1, f"{name}_two_workers": _WORKERS})
        timed = race(rivals, request._replace(profile=False), shop.host)
        one, two = (replace(timing, flops=flops) for timing in timed.values())
        if request.profile:
            one = replace(one, profile=shop.profile(chore))
        timings.update(zip(timed, (one, two), strict=True))
        figures[f"{name}_speedup"] = one.median / two.median

    with open_workshop(request, _WORKERS) as shop:
        chores, shards = Chores(shop.root, config), amounts.encoded_shards
        compare("collect", chores.collect(amounts.collected_shards))
        flops = chores.encoding_flops(chores.backbone.load(), shards)
        compare("encode", chores.encode(shards), flops)
        tasks = _untrained(shop, chores, shards)
        folder = shop.root / "evaluation"
        paths = [episode_path(folder, index) for index in range(amounts.episodes)]
        compare("evaluate", Chore(PlanEpisodes(chores.run.path, config, folder), paths))
        speedup = min(figures.values())
        shop.pool.release()
        for task in tasks:
            reading, whole = time_reading(task, amounts.updates, request, shop.host)
            timings |= {f"{task.name}_reading": reading, f"{task.name}_steps": whole}
            figures[f"{task.name}_reading_share"] = reading.median / whole.median
        timings |= (cold := time_cold_reading(request.folder or shop.root, request))
    sequential, batches = (timing.median for timing in cold.values())
    figures["cold_sae_share_of_sequential"] = sequential / batches
    sizes = amounts._asdict() | {
        "shard_episodes": config.data.shard_episodes,
        "image_size": config.backbone.image_size,
        "read_shards": len(chores.episodes.spans),
        "sae_batch": config.sae.batch,
        "dynamics_batch": config.dynamics.batch,
    }
    return Result(shop.host, sizes, timings, speedup, figures, (_NOTE,))


def _untrained(shop: Workshop, chores: Chores, shards: int) -> list[TrainingTask[Any]]:
    """Both training tasks over full stores. The run gets the models that they start from."""
    config, episodes, features = chores.config, chores.episodes, chores.features
    held = Split().held_out(config.data.episodes, config.data.holdout)
    sae_path = chores.run.weights("sae")

    def views_of(frames: NDArray[np.int64]) -> Store:
        views = Store(chores.root / "views", cut(len(frames), config.runtime.encode_batch))
        jitter, batch = config.sae.colour_jitter, config.runtime.encode_batch
        job = EncodeViews(chores.backbone, episodes, frames, views, jitter, config.seed, batch)
        shop.do(Chore.filling(views, job, len(views.spans)), _WORKERS)
        return views

    _repeat_shards(episodes, shards)
    _repeat_shards(features, shards)
    sae = SaeTask.of(config, episodes, held, features, views_of)
    save_model(sae_path, sae.build())
    codes = Store(chores.root / "codes", episodes.spans)
    job = Sparsify(sae_path, episodes, features, codes, held)
    shop.do(Chore.filling(codes, job, shards), _WORKERS)
    _repeat_shards(codes, shards)
    routes = Store(chores.root / "route", [range(1)])
    shop.do(Chore.filling(routes, FitRoute(config, episodes, held, codes, routes), 1), 1)
    copy_bundle(routes.path(0), chores.run.weights("route"))
    dynamics = DynamicsTask(config.dynamics, config.seed, episodes, codes, config.sae, held)
    save_model(chores.run.weights("dynamics"), dynamics.build())
    return [sae, dynamics]


def _repeat_shards(store: Store, made: int) -> None:
    """A read's cost depends on the number of shards, and not on what they hold."""
    for shard in range(made, len(store.spans)):
        remove_bundle(store.path(shard))
        copy_bundle(store.path(shard % made), store.path(shard))
