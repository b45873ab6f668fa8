"""From the cells of a table to one final score for each run."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from swm_ray.compare.phrases import quoted
from swm_ray.compare.score_tables.cells import read_cells
from swm_ray.compare.score_tables.header import Header, find, key
from swm_ray.compare.score_tables.layout import TableLayout
from swm_ray.data.labels import label
from swm_ray.data.numbers import read_numbers
from swm_ray.errors import InputError

MAX_NAME = 500
MAX_SCORES = 300_000
NO_TASK = "task"

_SUMMARIES = {"total", "sum", "mean", "average", "avg", "median", "iqm", "std", "all", "overall"}
_FINISHED = {
    *("", "finished", "completed", "complete", "done", "ok", "success", "succeeded"),
    *("terminated", "true", "yes", "1"),  # Ray Tune's trials end as TERMINATED
}
_UNFINISHED = {
    *("running", "failed", "crashed", "killed", "scheduled", "pending", "queued", "preempted"),
    *("preempting", "paused", "stopped", "cancelled", "canceled", "interrupted", "timeout"),
    *("error", "diverged", "incomplete", "pruned", "unscored", "unreadable"),
}
_NOT_YET = {"unfinished", "in_progress", "false", "no", "0"}
_WHOLE = re.compile(r"\+?([0-9]+)(?:[.,]0*)?")
_SEED_IN_NAME = re.compile(r"(?i)(?:^|[-_/ ,.]+)seed[-_= ]?([0-9]+)(?![^\W_])")


class Score(NamedTuple):
    line: int
    method: str
    task: str
    seed: str
    score: float | None  # None for a run that has none, or that did not finish
    status: str = "finished"
    cause: str = ""
    normalised: bool = False  # so that it is no game's own score
    step: float | None = None  # at which a curve ends
    run: str = ""  # its name or id


def final_scores(
    header: Header, layout: TableLayout, usual_mark: str, stem: str, notes: list[str]
) -> list[Score]:
    if len(layout.rows) * len(layout.columns) > MAX_SCORES:
        raise InputError(f"is over the limit of {MAX_SCORES:,} scores. Keep final scores alone")
    scores = list(_scores(header, layout, usual_mark, stem, notes))
    scores = _ends_of_curves(scores) if "step" in layout.roles else scores
    counts: Counter[tuple[str, str]] = Counter()
    numbered = []
    for score in scores:
        if not score.seed:
            counts[score.method, score.task] += 1
        numbered.append(score._replace(seed=score.seed or f"#{counts[score.method, score.task]}"))
    if max(counts.values(), default=0) > 1:
        notes.append(_no_seeds(header, layout))
    return numbered


def _scores(
    header: Header, layout: TableLayout, usual_mark: str, stem: str, notes: list[str]
) -> Iterator[Score]:
    rows, places = layout.rows.fillna(""), list(layout.columns)
    numbers = read_cells(rows[places], usual_mark)
    texts = rows[places].to_numpy()
    roles = layout.roles | (
        {name: find(header.names, name) for name in ("cause", "normalised")} if layout.mode else {}
    )
    given = {
        role: [_joined(header, own, cells) for cells in rows[own].to_numpy()]
        for role, own in roles.items()
        if own and role != "score"
    }
    statuses = _statuses(header, layout, given["status"]) if "status" in given else None
    steps = [None] * len(rows)
    if "step" in roles:
        remedy = "Correct the step, or add --column step= if this column holds none"
        steps = read_numbers(rows[roles["step"]], usual_mark, remedy)[:, 0].tolist()
    plain: dict[str, tuple[int, str]] = {}
    percent_tasks, nameless = set(), 0
    for row, line in enumerate(rows.index):
        for column, place in enumerate(places):
            own = {role: cells[row] for role, cells in given.items()} | layout.columns[place]
            text, number = texts[row, column], float(numbers[row, column])
            status = statuses[row] if statuses else "finished"
            finished = status == "finished"
            if not text and (len(places) > 1 and "seed" not in own):
                continue  # a gap in a wide table, or a step that another run logged
            lacks_a_name = "" in map(own.get, ("method", "task", "seed"))
            if statuses and lacks_a_name and (math.isnan(number) or not finished):
                nameless += 1  # as the parent of a sweep is
                continue
            score = _named(line, own, stem)._replace(step=steps[row])
            if not finished:
                cause = own.get("cause") or f"its {header.names[roles['status'][0]]} says so"
                yield score._replace(status=status, cause=cause)
            elif math.isnan(number):
                yield score._replace(status="unscored", cause=f"its cell holds {text or 'none'}")
            elif "%" in text or re.search(r"[(\[ ]%", header.names[place]):
                percent_tasks.add(score.task)
                yield score._replace(score=float(f"{number / 100:.15g}"), normalised=True)
            else:
                if abs(number) > 1:
                    plain.setdefault(score.task, (line, text))
                yield score._replace(score=number, normalised=own.get("normalised") == text)
    for line, text in (plain[task] for task in plain if task in percent_tasks):
        raise InputError(
            f"line {line}: the score '{text}' has no %, and others on its task do. Write all alike"
        )
    if nameless:
        notes.append(
            f"{nameless} of its rows have no final score and lack a name, and are left out"
        )


def _statuses(header: Header, layout: TableLayout, cells: list[str]) -> list[str] | None:
    known = (
        dict.fromkeys(_FINISHED, "finished")
        | dict.fromkeys(_NOT_YET, "unfinished")
        | {word: word for word in _UNFINISHED}
    )
    words, heading = list(map(key, cells)), header.names[layout.roles["status"][0]]
    if key(heading) == "state" and not any(word in known and word.isalpha() for word in words):
        return None  # what the agent observes, rather than how its run ended
    for line, word, cell in zip(layout.rows.index, words, cells, strict=True):
        if word not in known:
            raise InputError(
                f"line {line}: the {heading} {cell[:40]!r} does not say whether the run finished. "
                "Write finished or failed, or add --column status= to count every row"
            )
    return [known[word] for word in words]


def _joined(header: Header, places: Sequence[int], cells: Sequence[str]) -> str:
    if len(places) == 1:
        return _name(cells[0])
    pairs = zip(places, map(_name, cells), strict=True)
    return ", ".join(f"{header.names[place]}={cell}" for place, cell in pairs if cell)


@lru_cache(1024)
def _name(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub("^'(?=[-=+@])", "", label(cell))


def _named(line: int, own: dict[str, str], stem: str) -> Score:
    """Without a column of methods, the run's name is one, and without that the file's."""
    names = {role: own[role] for role in ("method", "task", "seed") if role in own}
    run = own.get("name", "")
    if "method" not in names:
        is_curve = own.keys() & {"step", "task", "name"} == {"step"}
        run = own.get("name", re.sub("^run-(.*)-tag-.*", r"\1", stem) if is_curve else "")
        names["method"] = _SEED_IN_NAME.sub("", run).strip("-_/ ,.") or stem
    if "seed" not in names and (found := _SEED_IN_NAME.search(run)):
        names["seed"] = found[1]
    for role, name in names.items():
        if not name:
            raise InputError(
                f"line {line}: the {role} is empty. Fill it in, or remove the row if it is no run"
            )
        if len(name) > MAX_NAME:
            raise InputError(
                f"line {line}: the {role} is over the limit of {MAX_NAME} characters. Shorten it"
            )
        if role != "method" and name.lower() in _SUMMARIES:
            raise InputError(
                f"line {line}: the {role} '{name}' marks a summary, which would count as a run. "
                "Remove the row"
            )
    seed = names.get("seed", "")
    seed = str(int(whole[1])) if (whole := _WHOLE.fullmatch(seed)) else seed
    task = names.get("task", NO_TASK)
    return Score(line, names["method"], task, seed, None, run=own.get("id") or run)


def _ends_of_curves(scores: list[Score]) -> list[Score]:
    """Where a run has rows for several steps, the last step at which it logged the score."""
    runs = defaultdict(list)
    for score in scores:
        runs[score.method, score.task, score.seed, score.run].append(score)
    if all(len({str(score.step) for score in run}) == 1 for run in runs.values()):
        return [score._replace(step=None) for score in scores]
    ends = []
    for run in runs.values():
        first = run[0]
        if not (first.seed or first.run) and len(run) > 1:
            raise InputError(
                f"lines {first.line} and {run[1].line} may be two steps of one run, or two runs. "
                "Add a column of seeds, or --column step= if each row is a run"
            )
        for score in run:
            if score.step is None or math.isnan(score.step):
                raise InputError(f"line {score.line}: the step is empty. Fill it in")
        logged = [score for score in run if score.cause != "its cell holds none"] or run[-1:]
        last = max(score.step or 0 for score in logged)
        ending = [score for score in logged if score.step == last]
        # A named run that logs a step twice was resumed. Other repeats are refused later.
        ends += ending[-1:] if first.run else ending
    return ends


def _no_seeds(header: Header, layout: TableLayout) -> str:
    """Rows that differ in something else than their seed would pass for seeds."""
    rows, roles = layout.rows, layout.roles
    names = [place for role in ("method", "task") for place in roles.get(role, ())]
    taken = {*layout.columns, *(place for places in roles.values() for place in places)}
    groups = len(rows[names].drop_duplicates()) if names else 1
    others = [
        header.names[place]
        for place in rows
        if place not in taken and header.names[place]
        if len(rows[[*names, place]].drop_duplicates()) > groups
    ]
    note = "has no column of seeds, so rows of one method and task count as its seeds"
    return note + (f". They differ in {quoted(others)}: see --column" if others else "")
