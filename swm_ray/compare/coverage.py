"""Warnings of scores too few, too uneven or too unlike to bear a ranking."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from swm_ray.compare.entries import Entry
from swm_ray.compare.phrases import quoted, some
from swm_ray.compare.published import AGENT_STEPS
from swm_ray.compare.scale import ScoreScale
from swm_ray.envs.atari100k import GAMES
from swm_ray.log import counted

Cells = Mapping[str, Mapping[str, Sequence[Entry]]]  # scored entries by method and task

_UNLIKE = 10  # times another task's size, at which one task decides the mean
_LARGEST_NORMALISED = 30


def seed_warnings(cells: Cells, entries: Sequence[Entry]) -> Iterator[str]:
    lone = {
        method: sum(len(runs) == 1 for runs in tasks.values()) for method, tasks in cells.items()
    }
    if wholly := [method for method, count in lone.items() if count == len(cells[method])]:
        yield (
            f"Only one seed of {quoted(wholly)}: there is no interval, and a rank may be luck. "
            "Run more seeds"
        )
    if partly := [method for method, count in lone.items() if 0 < count < len(cells[method])]:
        yield f"Only one seed of {quoted(partly)} on some tasks: the intervals are too narrow"
    if lost := [entry for entry in entries if entry.score is None]:
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(e.status for e in lost).items())
        survivors = [entry.method for entry in lost if entry.method in cells]
        bias = f". The seeds that remain may flatter {quoted(survivors)}" if survivors else ""
        yield f"No score from {len(lost)} of {counted(len(entries), 'run')} ({kinds}){bias}"


def task_warnings(cells: Cells, tasks: Sequence[str], shared: Sequence[str]) -> Iterator[str]:
    """`shared` is empty where each method is aggregated over its own tasks."""
    gaps = [
        f"'{method}' lacks {some(task for task in tasks if task not in own)}"
        for method, own in cells.items()
        if len(own) < len(tasks)
    ]
    if gaps:
        outcome = (
            f"Aggregates cover the {counted(len(shared), 'task')} of {len(tasks)} that all have"
            if shared
            else "Each method is aggregated over the tasks that it has, and ranked only with all"
        )
        yield f"Missing tasks: {some(gaps, separator='; ')}. {outcome}"


def scale_warnings(cells: Cells, tasks: Sequence[str], scale: ScoreScale) -> Iterator[str]:
    plain = [task for task in tasks if not scale.is_normalised(task)]
    scored = {task: [e for own in cells.values() for e in own.get(task, ())] for task in tasks}
    if 0 < len(plain) < len(tasks):
        yield f"Mixed scales: Atari100k's games are human-normalised, but not {some(plain)}"
    sizes = {task: fmean(abs(scale.of_entry(e)) for e in scored[task]) for task in plain}
    if sizes and max(sizes.values()) > _UNLIKE * max(min(sizes.values()), 1):
        yield (
            f"Mixed scales: scores on {max(sizes, key=sizes.__getitem__)} are over {_UNLIKE} times "
            f"those on {min(sizes, key=sizes.__getitem__)}, and outweigh them in the mean"
        )
    telling = [
        entry
        for task in tasks
        if scale.is_normalised(task) and not scale.raw
        if GAMES[task.removeprefix("atari/")].random > _LARGEST_NORMALISED
        for entry in scored[task]
        if entry.from_table and not entry.normalised
    ]
    raw = {entry.method for entry in telling if abs(entry.score or 0) > _LARGEST_NORMALISED}
    if small := [entry.method for entry in telling if entry.method not in raw]:
        yield (
            f"The Atari scores of {quoted(small)} are far below random play's returns. If they are "
            "normalised already, add --raw"
        )


def published_warnings(entries: Sequence[Entry]) -> Iterator[str]:
    unlike = [
        entry.method
        for entry in entries
        if entry.run
        and (entry.run.config.get("train.steps") != AGENT_STEPS or entry.run.config["env.p_shift"])
    ]
    if unlike:
        yield (
            f"Mixed protocols: the published rows had {AGENT_STEPS:,} agent steps without pixel "
            f"noise, and {quoted(unlike)} did not"
        )
