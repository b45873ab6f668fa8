"""Seconds and peak memory of each step of the `paper` presets on one GPU. It needs no Ray.

python benchmarks/gpu_presets.py [encode|sae|dense|full|topk|atari|control ...] [key=value ...]

SWM runs its own jobs and training loop on a few episodes of Wall, so reading and writing count.
Maze and PushT have the same sizes. Dreamer updates on random steps, from the host's memory.
"""

import argparse
import gc
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import yaml
from in_process import Stages

from swm_ray.bench.dreamer import our_update
from swm_ray.bench.timing import seconds_of
from swm_ray.config.resolve import resolve
from swm_ray.data.shards import Store
from swm_ray.dreamer.inputs import Observations, Sizes
from swm_ray.dreamer.model import Dreamer
from swm_ray.precision import autocast, device_name
from swm_ray.runtime.stages.encode import Encode
from swm_ray.runtime.worker import prepare_torch
from swm_ray.sparse.backbone import Backbone
from swm_ray.weights import load_model

GPU = torch.device("cuda")
REGIMES = ("dense", "full", "topk")
AGENTS = {
    "atari": ("atari/breakout", Sizes((64, 64, 3), 0, 4, True)),
    "control": ("dmc/cheetah_run", Sizes((64, 64, 3), 0, 6, False)),
}
CASES = ("encode", "sae", *REGIMES, *AGENTS)
LAP, LAPS = 20, 3  # updates between the training loop's own waits for the GPU, and timed laps
GD_STEPS = 10
FEW = {"data.episodes": 16, "data.shard_episodes": 4, "sae.patches": None, "sae.view_frames": 256}
for stage in ("sae", "dynamics"):
    FEW |= {f"{stage}.steps": LAP * (LAPS + 1) + 3, f"{stage}.log_every": LAP}


def begin():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def report(name, seconds):
    times = (f"{1e3 * pick(seconds):>10.4g}" for pick in (median, min, max))
    print(f"{name:<44}{''.join(times)}{torch.cuda.max_memory_allocated() / 1e9:>9.2f}", flush=True)


def repeat(name, work, repeats, count=1):
    """`work` holds `count` of what is named."""
    work()
    report(name, [seconds_of(work, GPU.type) / count for _ in range(repeats)])


def time_encoding(stages):
    episodes, batch = stages.episodes, stages.config.runtime.encode_batch
    frames = torch.from_numpy(episodes.frames(range(batch))).to(GPU)
    backbone = load_model(stages.backbone, Backbone).to(GPU)
    begin()
    with torch.inference_mode(), autocast(GPU):
        repeat("frame, backbone alone", lambda: backbone(frames), 20, batch)
    store = Store(stages.folder / "timed", episodes.spans)
    encode = Encode(stages.backbone, episodes, store, batch).prepare(stages.shape)
    shards, count = iter(store.missing()), len(episodes.array(0, "extents"))
    repeat("frame, encode stage", lambda: encode(next(shards)), len(store.spans) - 1, count)


def time_training(name, stages, task):
    """Through the training loop, compiled and not. Returns the trained model's path."""
    config, constrain = stages.config, task.constrain_weights
    for compiled in sorted({False, config.runtime.compile and task.compiles}):
        runtime, ends = config.runtime.model_copy(update={"compile": compiled}), []
        stages.config = config.model_copy(update={"runtime": runtime})
        task.constrain_weights = lambda model, ends=ends: (
            ends.append(time.perf_counter()),
            constrain(model),
        )
        torch.compiler.reset()
        begin()
        trained = stages.train(task)
        laps = np.diff(ends[LAP::LAP]) / LAP
        report(f"{name} update, {'compiled' if compiled else 'eager'}", laps)
    return trained


def time_regime(stages, regime):
    if regime != "dense":
        stages.codes  # noqa: B018  # made once, for both sparse regimes
    stages = stages.with_dynamics(regime=regime)
    stages.dynamics = time_training(regime, stages, stages.dynamics_task)
    model, planner = stages.world_model(GPU, route=False), stages.config.planner
    rows = np.array([0, stages.episodes.lengths[0] - 1])
    ends = zip(stages.episodes.frames(rows), stages.episodes.gather("proprio", rows), strict=True)
    plan = partial(model.plan, *({"image": image, "proprio": proprio} for image, proprio in ends))
    begin()
    repeat(f"{regime} plan, {planner.mpc.cem_iterations} CEM iterations", plan, 3)
    gd = planner.gd.model_copy(update={"steps": GD_STEPS})
    model.planner = planner.model_copy(update={"name": "gd", "gd": gd})
    begin()
    repeat(f"{regime} GD step", plan, 3, GD_STEPS)


def time_dreamer(name, settings):
    card, sizes = AGENTS[name]
    ways = {
        "eager": {"runtime.compile": False, "runtime.cuda_graph": False},
        "graph": {"runtime.compile": False},
        "compiled": {"runtime.cuda_graph": False},
        "compiled graph": {},
    }
    for way, switches in ways.items():
        config = resolve(card, settings=({"preset": "paper"} | settings | switches).items())
        begin()
        repeat(f"{name} update, {way}", our_update(config, sizes, GPU).work, 10)
    begin()
    model, count = Dreamer(config.agent, sizes).to(GPU), config.train.envs
    images = torch.randint(256, (count, *sizes.image), dtype=torch.uint8)
    memory, first = model.blank_memory(count), torch.zeros(count, dtype=torch.bool, device=GPU)

    def act():
        return model.act(Observations(images.to(GPU), None), first, memory, None).action.cpu()

    repeat(f"{name} action, {count} at once", act, 50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="cases (default: all), and settings")
    words = parser.parse_args().words
    pairs = (word.split("=", 1) for word in words if "=" in word)
    settings = {key: yaml.safe_load(value) for key, value in pairs}
    cases = [word for word in words if "=" not in word] or CASES
    if unknown := set(cases) - set(CASES):
        parser.error(f"unknown case '{min(unknown)}'. Choose from {', '.join(CASES)}")
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    print(f"{device_name(GPU)}, torch {torch.__version__}")
    print(f"{'':<44} median ms    low ms   high ms  peak GB")
    with tempfile.TemporaryDirectory() as folder:
        own = {} if set(cases) <= set(AGENTS) else settings
        config = resolve("wall", settings=({"preset": "paper"} | FEW | own).items())
        stages = Stages(config, Path(folder), GPU)
        prepare_torch(stages.shape)
        for case in cases:
            if case == "encode":
                time_encoding(stages)
            elif case == "sae":
                stages.sae = time_training(case, stages, stages.sae_task)
            elif case in REGIMES:
                time_regime(stages, case)
            else:
                time_dreamer(case, settings)


if __name__ == "__main__":
    main()
