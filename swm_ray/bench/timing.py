"""Timing rivals against each other, and against the machine."""

import math
import operator
import os
import platform
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd import DeviceType
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode

from swm_ray.bench.results import Machine, Request, Timing
from swm_ray.cluster.local import usable_cpus
from swm_ray.log import notice
from swm_ray.training.precision import autocast, choose_device

Work = Callable[[], object]

_PEAK_SIDE = {"cpu": 1536, "cuda": 8192}
_PEAK_REPEATS = 8
_PROFILE_ROWS = 8


class Contender(NamedTuple):
    """One repeat of some work. Where that is compiled or remote, `counted` stands in for it."""

    work: Work
    counted: Work | None = None
    call: Callable[..., Any] = operator.call  # calls a function in the process where `work` runs
    warm_ups: int = 1  # beside the repeat whose FLOPs are counted


def prepare_host(request: Request) -> Machine:
    """Choose the device and threads for the rest of this process, and measure their peak."""
    device = choose_device(request.device, "--device")
    torch.set_num_threads(request.threads or usable_cpus())
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    side = _PEAK_SIDE[device.type]
    matrix = torch.randn(side, side, device=device)
    with autocast(device):
        matrix = matrix @ torch.eye(side, device=device)  # now in the precision that models use
    product = torch.empty_like(matrix)
    fastest = min(
        seconds_of(lambda: torch.mm(matrix, matrix, out=product), device.type)
        for _ in range(_PEAK_REPEATS)
    )
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return Machine(device.type, name, torch.get_num_threads(), 2 * side**3 / fastest)


def race(rivals: Mapping[str, Contender], request: Request, host: Machine) -> dict[str, Timing]:
    """Warm each rival up, then time them in turn, so that a machine's drift falls on all alike."""
    flops = {}
    for name, rival in rivals.items():
        notice(f"{name}: warming up")
        flops[name] = rival.call(count_flops, rival.counted or rival.work)
        for _ in range(rival.warm_ups):
            rival.call(rival.work)
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for repeat in range(1, request.repeats + 1):
        for name, rival in rivals.items():
            seconds[name].append(rival.call(seconds_of, rival.work, host.device))
        laps = ", ".join(f"{name} {times[-1]:.3g} s" for name, times in seconds.items())
        notice(f"{repeat}/{request.repeats}: {laps}")
    return {
        name: Timing(
            seconds[name],
            flops[name],
            rival.call(top_operators, rival.work, host) if request.profile else {},
        )
        for name, rival in rivals.items()
    }


def seconds_of(work: Work, device: str) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def count_flops(work: Work) -> int:
    with FlopCounterMode(display=False, custom_mapping=_UNCOUNTED) as counter:
        work()
    return counter.get_total_flops()


def top_operators(work: Work, host: Machine) -> dict[str, float]:
    """Each operator's own share of one repeat. Python and NumPy are what is left over."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # its chatter is not ours to show
    with profile() as trace:
        total = 1e6 * seconds_of(work, host.device)
    clock = "self_device_time_total" if host.device == "cuda" else "self_cpu_time_total"
    # A GPU's kernels have rows of their own, which repeat the time of their operators.
    rows = (row for row in trace.key_averages() if row.device_type == DeviceType.CPU)
    shares = {row.key: getattr(row, clock) / total for row in rows}
    shares["outside torch"] = max(0.0, 1 - sum(shares.values()))
    return dict(sorted(shares.items(), key=lambda pair: -pair[1])[:_PROFILE_ROWS])


def _attention_flops(query: torch.Size, key: torch.Size, *_: Any, **__: Any) -> int:
    return 4 * math.prod(query) * key[-2]


def _bag_flops(table: torch.Size, indices: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(indices) * table[-1]


def _sampled_flops(pattern: torch.Tensor, rows: torch.Tensor, *_: Any, **__: Any) -> int:
    return 2 * pattern._nnz() * rows.shape[1]


def _accumulated_flops(
    total: torch.Size, left: torch.Size, right: torch.Size, *_: Any, **__: Any
) -> int:
    return 2 * math.prod(left) * right[-1]


_sampled_flops._get_raw = True  # type: ignore[attr-defined]  # tensors, in place of their shapes
_UNCOUNTED: dict[Any, Any] = {
    torch.ops.aten.sparse_sampled_addmm: _sampled_flops,
    torch.ops.aten.addmm_: _accumulated_flops,
    torch.ops.aten.baddbmm_: _accumulated_flops,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops,
    torch.ops.aten._embedding_bag: _bag_flops,
    torch.ops.aten._embedding_bag_forward_only: _bag_flops,
}


def _processor() -> str:
    facts = Path("/proc/cpuinfo")
    lines = facts.read_text().splitlines() if facts.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())} ({torch.backends.cpu.get_cpu_capability()})"
