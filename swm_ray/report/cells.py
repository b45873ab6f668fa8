"""An analysis's numbers as the cells of a table."""

from collections.abc import Iterator, Mapping
from typing import Any

from swm_ray.report.table import ABSENT

Numbers = Mapping[str, Any]
Contents = tuple[str, list[str], list[list[str]]]  # rule, header and rows

SPACES = ("sparse", "dense")
INTERVALS = "Brackets are 95% intervals over held-out episodes."
WILSON = "Brackets are 95% Wilson intervals over tasks."


def measured(numbers: Numbers, *names: str) -> Iterator[tuple[str, Numbers]]:
    for name in names or numbers:
        if name in numbers and "skipped" not in numbers[name]:
            yield name, numbers[name]


def skipped(numbers: Numbers) -> Iterator[tuple[str, str]]:
    for name, own in numbers.items():
        if isinstance(own, Mapping):
            yield from (
                [(name, own["skipped"])] if isinstance(own.get("skipped"), str) else skipped(own)
            )


def number(value: float | None, spec: str) -> str:
    return ABSENT if value is None else format(value, spec)


def estimate(own: Numbers, spec: str, key: str = "value") -> str:
    interval = f" [{own['low']:z{spec}}, {own['high']:z{spec}}]" if "low" in own else ""
    return number(own.get(key), f"z{spec}") + interval


def both(own: Numbers, spec: str) -> list[str]:
    """Only the difference has its interval, as it alone decides."""
    values = (number(own.get(space, {}).get("value"), spec) for space in SPACES)
    return [*values, estimate(own.get("difference", {}), spec)]


def each(own: Numbers, key: str, spec: str) -> str:
    return " / ".join(number(one[key], spec) for _, one in measured(own, *SPACES))


def planning(score: Numbers) -> list[str]:
    return [estimate(score, ".2f", "success_rate"), number(score.get("distance"), ".3g")]
