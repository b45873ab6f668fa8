"""What a benchmark is asked, and what it answers."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any, NamedTuple

from swm_ray.buckets.path import AnyPath


class Request(NamedTuple):
    preset: str  # whose sizes are timed
    repeats: int
    threads: int | None = None  # None: every CPU that the process may use
    device: str = "auto"
    profile: bool = False
    folder: AnyPath | None = None  # the storage that is read cold


@dataclass(frozen=True)
class Machine:
    device: str  # torch's name for it
    name: str
    threads: int
    peak_flops: float  # a second, in a large matrix product


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    flops: int | None = None  # of one repeat's matrix products, convolutions and attention
    profile: dict[str, float] = field(default_factory=dict)  # the costliest operators' shares

    @property
    def median(self) -> float:
        return median(self.seconds)

    def peak_share(self, host: Machine) -> float | None:
        return None if self.flops is None else self.flops / self.median / host.peak_flops


@dataclass(frozen=True)
class Result:
    """`figures` are derived from the timings. One is null where its baseline could not run."""

    host: Machine
    sizes: Mapping[str, Any]
    timings: Mapping[str, Timing]
    speedup: float | None
    figures: Mapping[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def record(self) -> dict[str, Any]:
        timings = {
            name: {
                "median": timing.median,
                "low": min(timing.seconds),
                "high": max(timing.seconds),
                "peak_share": timing.peak_share(self.host),
                **asdict(timing),
            }
            for name, timing in self.timings.items()
        }
        return {"speedup": self.speedup} | asdict(self) | {"timings": timings}


Rows = Iterator[tuple[str, dict[str, float]]]  # of a survey, which has no rival: a name and figures
