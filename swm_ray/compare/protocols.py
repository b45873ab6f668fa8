"""Warnings of runs that were not given the same data or measured the same way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from swm_ray.compare.entries import Entry
from swm_ray.compare.phrases import some, spelled
from swm_ray.compare.runs import Run

_BUDGETS = ("preset", "planner.max_replans")
_UNSET = "unset"


class _Ran(NamedTuple):
    entry: Entry
    run: Run


Facts = Callable[[Run], Mapping[str, Any]]
Peers = Callable[[_Ran], Hashable]


def protocol_warnings(entries: Sequence[Entry], timed: bool) -> Iterator[str]:
    """Within each task, since tasks differ in all of this by their nature."""
    ran = [_Ran(entry, entry.run) for entry in entries if entry.run]
    checks: list[tuple[str, Facts, Peers]] = [
        ("Mixed data", _data, _swept_preset),
        ("Mixed data, under the same seed and settings,", _content, _same_recipe),
        ("Mixed protocols", _protocol, _swept_preset),
        ("Mixed protocols, under the same settings,", _recorded, _same_env),
        ("Mixed settings within one method", _other_settings, lambda one: one.entry.method),
    ]
    if timed:
        checks.append(("Mixed devices behind the timings", _device, lambda one: None))
    for title, facts, peers in checks:
        groups = defaultdict(list)
        for one in ran:
            groups[one.entry.task, peers(one)].append(one)
        tasks = defaultdict(list)
        for (task, _), group in groups.items():
            if differences := some(_differences(group, facts), 8, "; "):
                tasks[differences].append(task)
        if tasks:
            found = (f"on {some(names)}: {text}" for text, names in tasks.items())
            yield f"{title} {some(found, 3, '. Also ')}"


def _differences(group: Sequence[_Ran], facts: Facts) -> Iterator[str]:
    """Keys with several values, unless a sweep set out to vary them."""
    records = [facts(one.run) for one in group]
    for key in dict.fromkeys(key for record in records for key in record):
        if all(key in one.entry.swept for one in group):
            continue
        free_form = key.startswith("env.kwargs.")
        values = {spelled(r.get(key, _UNSET)) for r in records if key in r or free_form}
        if len(values) > 1:
            yield f"{key} is {some(sorted(values, key=lambda v: (len(v), v)), separator=' or ')}"


def _section(run: Run, *prefixes: str) -> dict[str, Any]:
    return {key: value for key, value in run.settings.items() if key.startswith(prefixes)}


def _data(run: Run) -> dict[str, Any]:
    stored = run.results.get("dataset", {})
    recorded = {f"data.{key}": stored[key] for key in ("collector", "episodes") if key in stored}
    return _section(run, "data.") | recorded


def _content(run: Run) -> dict[str, Any]:
    content = run.results.get("dataset", {}).get("hash")
    return {} if content is None else {"dataset.hash": str(content)[:12]}


def _protocol(run: Run) -> dict[str, Any]:
    # Each trained stage, of any method, has its updates or agent steps under its own name.
    steps = [f"{stage}.steps" for stage in run.results.get("seconds", ())]
    facts = _section(run, "env.", "eval.", *_BUDGETS, *steps)
    if run.settings.get("planner.name") != "mpc" or run.settings.get("eval.budget"):
        facts.pop("planner.max_replans", None)
    return facts


def _recorded(run: Run) -> dict[str, Any]:
    return {f"protocol.{key}": value for key, value in run.results.get("protocol", {}).items()}


def _other_settings(run: Run) -> dict[str, Any]:
    elsewhere = _section(run, "data.", "env.", "eval.", *_BUDGETS)
    return {key: value for key, value in run.settings.items() if key not in elsewhere}


def _device(run: Run) -> dict[str, Any]:
    return {"device": run.results.get("device", _UNSET)}


def _swept_preset(one: _Ran) -> Hashable:
    """A swept preset brings its own budgets with it."""
    return one.run.settings["preset"] if "preset" in one.entry.swept else None


def _same_env(one: _Ran) -> Hashable:
    return _frozen(_section(one.run, "env.").items())


def _same_recipe(one: _Ran) -> Hashable:
    return one.entry.seed, _same_env(one), _frozen(_data(one.run).items())


def _frozen(pairs: Iterable[tuple[str, Any]]) -> Hashable:
    return frozenset((key, spelled(value)) for key, value in pairs)
