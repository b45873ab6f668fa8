"""`bench gpu`: milliseconds and peak memory of each step of the `paper` presets on one GPU.

SWM runs its own jobs and training loop on a few episodes of Wall, so reading and writing count.
Maze and PushT have the same sizes. Dreamer updates on random steps, from the host's memory.
"""

import gc
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from swm_ray.bench.dreamer_update import our_update
from swm_ray.bench.in_process import InProcessRun
from swm_ray.bench.results import Rows
from swm_ray.bench.timing import seconds_of
from swm_ray.cluster.worker import prepare_torch
from swm_ray.config.layers import parse_overrides
from swm_ray.config.resolve import resolve
from swm_ray.data.shards import Store
from swm_ray.dreamer.inputs import AgentSizes, Observations
from swm_ray.dreamer.model import Dreamer
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice
from swm_ray.swm.jobs.encode import Encode
from swm_ray.training.precision import autocast, device_name
from swm_ray.training.task import TrainingTask

_GPU = torch.device("cuda")
_REGIMES = ("dense", "full", "topk")
_AGENTS = {
    "atari": ("atari/breakout", AgentSizes((64, 64, 3), 0, 4, True)),
    "control": ("dmc/cheetah_run", AgentSizes((64, 64, 3), 0, 6, False)),
}
_WAYS: dict[str, dict[str, bool]] = {
    "eager": {"runtime.compile": False, "runtime.cuda_graph": False},
    "graph": {"runtime.compile": False},
    "compiled": {"runtime.cuda_graph": False},
    "compiled graph": {},
}
_CASES = ("encode", "sae", *_REGIMES, *_AGENTS)
_LAP, _LAPS = 20, 3  # updates between the training loop's own waits for the GPU, and timed laps
_GD_STEPS = 10
_FEW = {
    "data": {"episodes": 16, "shard_episodes": 4},
    "route": {"transitions": 200, "landmarks": 32, "components": 16},
    "sae.patches": None,
    "sae.view_frames": 256,
    **{name: {"steps": _LAP * (_LAPS + 1) + 3, "log_every": _LAP} for name in ("sae", "dynamics")},
}


def survey(words: Sequence[str]) -> Rows:
    """The words are cases, and settings as `key=value`."""
    settings = dict(parse_overrides([word for word in words if "=" in word]))
    cases = [word for word in words if "=" not in word] or _CASES
    for case in set(cases) - set(_CASES):
        raise InputError(f"bench gpu: unknown case '{case}'. {suggest(case, _CASES)}")
    if not torch.cuda.is_available():
        raise InputError("bench gpu: torch finds no GPU")
    notice(f"{device_name(_GPU)}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        own = {} if set(cases) <= set(_AGENTS) else settings
        run = InProcessRun(_paper("wall", _FEW | own), Path(folder), _GPU)
        prepare_torch(run.session.shape)
        for case in cases:
            if case == "encode":
                yield from _encoding(run)
            elif case == "sae":
                yield from _training(case, run, run.through("encode").sae_task())
            elif case in _REGIMES:
                yield from _regime(case, run.with_dynamics(regime=case))
            else:
                yield from _dreamer(case, settings)


def _paper(card: str, settings: dict[str, Any]) -> Any:
    return resolve(card, settings=({"preset": "paper"} | settings).items())


def _begin() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def _figures(seconds: Sequence[float]) -> dict[str, float]:
    times = {"median ms": median(seconds), "low ms": min(seconds), "high ms": max(seconds)}
    peak = torch.cuda.max_memory_allocated() / 1e9
    return {name: 1e3 * value for name, value in times.items()} | {"peak GB": peak}


def _timed(work: Callable[[], object], repeats: int, count: int = 1) -> dict[str, float]:
    """Of each of the `count` things that `work` does."""
    work()
    return _figures([seconds_of(work, _GPU.type) / count for _ in range(repeats)])


def _encoding(run: InProcessRun) -> Rows:
    made, batch = run.through("encode"), run.config.runtime.encode_batch
    frames = torch.from_numpy(made.episodes.frames(range(batch))).to(_GPU)
    backbone = made.backbone.load().to(_GPU)
    _begin()
    with torch.inference_mode(), autocast(_GPU):
        alone = _timed(lambda: backbone(frames), 20, batch)
    yield "frame, backbone alone", alone
    store = Store(run.root / "timed", made.episodes.spans)
    encode = Encode(made.backbone, made.episodes, store, batch).prepare(run.session.shape)
    shards, count = iter(store.missing()), len(made.episodes.array(0, "extents"))
    yield "frame, encode stage", _timed(lambda: encode(next(shards)), len(store.spans) - 1, count)


def _training(name: str, run: InProcessRun, task: TrainingTask[Any]) -> Rows:
    """Through the training loop, compiled and not."""
    runtime, constrain, ends = run.config.runtime, task.constrain_weights, list[float]()

    def end_update(model: Any) -> None:
        ends.append(time.perf_counter())
        constrain(model)

    task.constrain_weights = end_update  # type: ignore[method-assign]
    for compiled in sorted({False, runtime.compile and task.compiles}):
        run.session.settings = runtime.model_copy(update={"compile": compiled})
        ends.clear()
        torch.compiler.reset()
        _begin()
        run.train(task)
        laps = np.diff(ends[_LAP::_LAP]) / _LAP
        yield f"{name} update, {'compiled' if compiled else 'eager'}", _figures(laps.tolist())


def _regime(name: str, run: InProcessRun) -> Rows:
    made, planner = run.through("route"), run.config.planner
    yield from _training(name, run, made.dynamics_task())
    model, episodes = run.world_model(_GPU), made.episodes
    rows = np.array([0, episodes.lengths[0] - 1])
    ends = zip(episodes.frames(rows), episodes.gather("proprio", rows), strict=True)
    plan = partial(model.plan, *({"image": image, "proprio": proprio} for image, proprio in ends))
    _begin()
    yield f"{name} plan, {planner.mpc.cem_iterations} CEM iterations", _timed(plan, 3)
    gd = planner.gd.model_copy(update={"steps": _GD_STEPS})
    model.planner = planner.model_copy(update={"name": "gd", "gd": gd})
    _begin()
    yield f"{name} GD step", _timed(plan, 3, _GD_STEPS)


def _dreamer(name: str, settings: dict[str, Any]) -> Rows:
    card, sizes = _AGENTS[name]
    for way, switches in _WAYS.items():
        config = _paper(card, settings | switches)
        _begin()
        yield f"{name} update, {way}", _timed(our_update(config, sizes, _GPU).work, 10)
    _begin()
    model, count = Dreamer(config.agent, sizes).to(_GPU), config.train.envs
    images = torch.randint(256, (count, *(sizes.image or ())), dtype=torch.uint8)
    memory, first = model.blank_memory(count), torch.zeros(count, dtype=torch.bool, device=_GPU)

    def act() -> torch.Tensor:
        return model.act(Observations(images.to(_GPU), None), first, memory, None).action.cpu()

    yield f"{name} action, {count} at once", _timed(act, 50)
