"""`bench encode`: stored frames to stored tokens through actors, against a bare timm loop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from swm_ray.bench.results import Request, Result, Timing
from swm_ray.bench.timing import Contender, race, top_operators
from swm_ray.bench.workshop import Chores, Workshop, configure, open_workshop
from swm_ray.training.precision import autocast


class _Case(NamedTuple):
    env: str
    shards: int  # a worker
    on_cpus: Mapping[str, Any] = {}


_CASES = {
    "smoke": [_Case("wall", 1)],
    "cpu": [_Case("wall", 4), _Case("pusht", 1)],  # the two image sizes of that preset
    # A core would take minutes over the preset's own shard, so there a shard is one batch.
    "paper": [_Case("wall", 1, {"data.shard_episodes": 1, "data.steps": 63})],
}
_NOTE = (
    "timm: the same weights, frames and batches on all threads, from tensors that are ready on "
    "the device. actors: also decompress, resize, convert to float16, write, sync and hash. "
    "speedup is the smallest ratio of the two rates."
)


def measure(request: Request) -> Result:
    timings: dict[str, Timing] = {}
    sizes: dict[str, int] = {}
    figures: dict[str, float] = {}
    ratios = []
    with open_workshop(request) as shop:
        on_gpu = shop.host.device == "cuda"
        workers = 1 if on_gpu else shop.host.threads
        for case in _CASES[request.preset]:
            shards, settings = case.shards * workers, {} if on_gpu else dict(case.on_cpus)
            data = configure(case.env, request.preset, settings).data
            settings["data.episodes"] = max(data.episodes, shards * data.shard_episodes)
            config = configure(case.env, request.preset, settings)
            chores = Chores(shop.root / case.env, config)
            frames, bare, ours = _race(shop, chores, shards, workers, request)
            label = f"{case.env}_{config.backbone.image_size}px"
            timings |= {f"{label}_timm": bare, f"{label}_actors": ours}
            sizes |= {f"{label}_frames": frames, f"{label}_shards": shards}
            ratios.append(bare.median / ours.median)
            figures[f"{label}_speedup"] = ratios[-1]
            figures[f"{label}_frames_per_second"] = frames / ours.median
    sizes |= {"batch": config.runtime.encode_batch, "workers": workers}
    return Result(shop.host, sizes, timings, min(ratios), figures, (_NOTE,))


def _race(
    shop: Workshop, chores: Chores, shards: int, workers: int, request: Request
) -> tuple[int, Timing, Timing]:
    """The number of frames, then timm's timing and ours."""
    shop.do(chores.collect(shards), shop.host.threads)
    device, size = torch.device(shop.host.device), chores.config.runtime.encode_batch
    backbone = chores.backbone.load().to(device)
    batches = [
        (images - backbone.mean) / backbone.std
        for shard in range(shards)
        for frames in chores.episodes.shard_frames(shard, size)
        for images in backbone.passes(backbone.resize(torch.from_numpy(frames).to(device)))
    ]
    vit: Any = backbone.network.vit

    def bare_loop() -> None:
        with torch.inference_mode(), autocast(device):
            for batch in batches:
                vit.forward_features(batch)

    chore = chores.encode(shards)
    rivals = {"timm": Contender(bare_loop, counted=lambda: None)}
    rivals |= shop.rivals(chore, {"actors": workers})
    timed = race(rivals, request._replace(profile=False), shop.host)
    flops = chores.encoding_flops(backbone, shards)
    bare, ours = (replace(timing, flops=flops) for timing in timed.values())
    if request.profile:
        bare = replace(bare, profile=top_operators(bare_loop, shop.host))
        ours = replace(ours, profile=shop.profile(chore))
    return sum(map(len, batches)), bare, ours
