"""Time a part of the product against its baseline."""

from argparse import Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from swm_ray.bench.results import Request, Result
from swm_ray.buckets.path import reached
from swm_ray.cli.arguments import Answer, Parser
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice


class Benchmark(NamedTuple):
    module: str  # has `measure(Request) -> Result`
    preset: str
    repeats: int
    needs_ray: bool = False


_BENCHMARKS = {
    "plan": Benchmark("swm_ray.bench.plan", "paper", 5),
    "dreamer": Benchmark("swm_ray.bench.dreamer", "paper", 3),
    "sae": Benchmark("swm_ray.bench.sae", "paper", 5),
    "encode": Benchmark("swm_ray.bench.encode", "paper", 3, needs_ray=True),
    "scale": Benchmark("swm_ray.bench.scale", "cpu", 3, needs_ray=True),
}
# These have no rival. Each module has `survey(words) -> Rows`, and takes a count if it says True.
_SURVEYS = {
    "gpu": ("swm_ray.bench.gpu", False),
    "imports": ("swm_ray.bench.imports", True),
    "growth": ("swm_ray.bench.growth", True),
    "random": ("swm_ray.bench.random_play", False),
}
_WHAT = """benchmarks:
  plan                 one iteration of the planner's search, against DINO-WM's
  dreamer              one update, against RLlib's (takes minutes and 9 GB)
  sae                  one training step of the sparse autoencoder
  encode               DINOv2 on Ray actors, against timm
  scale [FOLDER]       two workers against one, and reading from that folder
                       or bucket
  gpu [CASE ...] [key=value ...]
                       each step of the paper presets. A CASE is encode, sae,
                       dense, full, topk, atari or control
  imports [FORMAT ...] importing a data set, at two sizes
  growth               training on a data set, at two sizes
  random RUN           a Dreamer run's return, against random play
"""
_MOST = {"repeats": 10_000, "threads": 1024, "episodes": 100_000}
_OF_RACES = {"--preset", "--repeats", "--threads", "--device", "--profile"}


def declare(parser: Parser) -> None:
    add = parser.add_argument
    parser.epilog, parser.formatter_class = _WHAT, RawDescriptionHelpFormatter
    add("name", metavar="NAME", type=str.lower, help="one of the benchmarks below")
    add("words", metavar="ARGUMENT", nargs="*", help="the benchmark's own arguments")
    add("--episodes", type=int, metavar="N", help="the smaller size of imports and growth")
    presets = ("smoke", "cpu", "paper")
    add("--preset", type=str.lower, choices=presets, help="sizes (default: paper; scale: cpu)")
    add("--repeats", type=int, help="how often to time each implementation")
    add("--threads", type=int, help="CPU threads for each implementation (default: all)")
    add("--device", type=str.lower, choices=("auto", "cpu", "cuda"), default="auto")
    add("--profile", action="store_true", help="also list the operators that take most time")
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    if (name := arguments.name) not in (known := [*_BENCHMARKS, *_SURVEYS]):
        raise InputError(f"unknown benchmark '{name}'. {suggest(name, known)}")
    for flag, most in _MOST.items():
        if (given := getattr(arguments, flag)) is not None and not 1 <= given <= most:
            raise InputError(f"--{flag} must be from 1 to {most}, not {given}")
    flags = {*getattr(arguments, "flags_given", ()), *["--profile"] * arguments.profile} - {None}
    takes = {"--episodes"} if name in _SURVEYS and _SURVEYS[name][1] else set()
    folder, extra = arguments.words[: name == "scale"], arguments.words[name == "scale" :]
    unused = flags - takes if name in _SURVEYS else flags - _OF_RACES | {*extra}
    if unused:
        raise InputError(f"bench {name} does not take {min(unused)}")
    if name in _SURVEYS:
        return _survey(name, arguments)
    benchmark = _BENCHMARKS[name]
    if benchmark.needs_ray and find_spec("ray") is None:
        raise InputError(f"bench {name} times Ray's actors, and Ray is not installed")
    request = Request(
        arguments.preset or benchmark.preset,
        arguments.repeats or benchmark.repeats,
        arguments.threads,
        arguments.device,
        arguments.profile,
        reached(folder[0]).absolute() if folder else None,
    )
    result: Result = import_module(benchmark.module).measure(request)
    if arguments.json:
        return Answer.of_json({"benchmark": name, "preset": request.preset} | result.record())
    return Answer("\n".join(_lines(result)))


def _survey(name: str, arguments: Namespace) -> Answer:
    count, rows = [arguments.episodes] if arguments.episodes else [], {}
    for label, figures in import_module(_SURVEYS[name][0]).survey(arguments.words, *count):
        notice(f"{label}: done")
        rows[label] = figures
    if arguments.json:
        return Answer.of_json({"benchmark": name, "rows": rows})
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{column:>11}" for column in figures)]
    for label, row in rows.items():
        lines.append(f"{label:<{width}}" + "".join(f"{value:>11.4g}" for value in row.values()))
    return Answer("\n".join(lines))


def _lines(result: Result) -> Iterator[str]:
    host = result.host
    threads = f", {host.threads} threads" if host.device == "cpu" else ""
    yield f"{host.name}{threads}. Matrix-multiply peak: {host.peak_flops / 1e9:,.0f} GFLOP/s"
    yield ", ".join(f"{name} {value}" for name, value in result.sizes.items())
    figures = {"speedup": result.speedup, **result.figures}
    width = max(map(len, [*result.timings, *figures]))
    yield f"\n{'':<{width}}  median s     low s    high s     GFLOP   of peak"
    for name, timing in result.timings.items():
        times = (timing.median, min(timing.seconds), max(timing.seconds))
        line = f"{name:<{width}}" + "".join(f"{time:>10.4g}" for time in times)
        if timing.flops is not None:
            line += f"{timing.flops / 1e9:>10.4g}{timing.peak_share(host):>10.0%}"
        yield line
    yield ""
    for name, value in figures.items():
        yield f"{name:<{width}}{'-' if value is None else format(value, '.3g'):>10}"
    for name, timing in result.timings.items():
        if timing.profile:
            yield f"\n{name}"
            yield from (f"  {share:>4.0%}  {op}" for op, share in timing.profile.items())
    yield from (f"\n{note}" for note in result.notes)
