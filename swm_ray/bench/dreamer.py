"""`bench dreamer`: our update against RLlib's DreamerV3, and agent steps a second."""

import warnings
from dataclasses import replace
from importlib import import_module

from swm_ray.bench.dreamer_update import cases, time_updates
from swm_ray.bench.results import Request, Result
from swm_ray.bench.timing import prepare_host
from swm_ray.cluster.local import prepare_environment

_NEEDED = ("ray", "swm_ray.dreamer.rllib", "ray.rllib.algorithms.dreamerv3", "ale_py", "cv2")
_DIFFERENCES = (
    "Each rival updates the world model, actor and critic once, on the same random steps. RLlib's "
    "has no ATC, is given float32 frames, also computes its logged statistics, and stays in "
    "float32 where ours takes bf16. It runs as shipped, in a process of its own. On a CPU, "
    "speedup_same_allocator is from a second race, in which both keep freed memory and use "
    "float32. "
    "Agent steps use the same threads, whatever a card's runtime.threads."
)


def measure(request: Request) -> Result:
    host, runs = prepare_host(request), cases(request.preset)
    rates: dict[str, float | None] = dict.fromkeys(runs)
    if missing := _missing_package():
        result = time_updates(request, host, None)
        note = f"The speedups and agent steps a second need RLlib, and {missing} is not installed."
    else:
        from swm_ray.bench.agent_steps import steps_per_second
        from swm_ray.bench.builtin_dreamer import builtin_update

        result = time_updates(request, host, builtin_update)
        note = _DIFFERENCES
        if result.speedup is None:
            note = f"No model size of RLlib's DreamerV3 equals the {request.preset} preset's."
        rates |= steps_per_second(runs, result.timings, request.repeats, host)
    figures = {f"steps_per_second_{name}": rate for name, rate in rates.items()}
    return replace(result, figures={**result.figures, **figures}, notes=(note,))


def _missing_package() -> str | None:
    prepare_environment()
    try:
        # Importing RLlib's DreamerV3 builds an example environment, about which Gymnasium warns.
        with warnings.catch_warnings(record=True):
            for module in _NEEDED:
                import_module(module)
    except ModuleNotFoundError as error:
        return error.name
    return None
