"""Which cells of a table are scores, and of what: one column, or a column for each method."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from swm_ray.compare.direction import Mode, direction
from swm_ray.compare.games import game_of
from swm_ray.compare.phrases import quoted, some
from swm_ray.compare.score_tables.cells import has_numbers
from swm_ray.compare.score_tables.header import Header, TableHints, find, key
from swm_ray.data.labels import label
from swm_ray.errors import InputError

_SEED = re.compile(r"(?:seed|run|trial)_?([0-9]+)")
_NO_METHOD = re.compile(
    r"(.*_)?(std|sd|sem|stderr|ci)(_.*)?|mean|median|average|avg|iqm|total|sum|all|overall|best"
    r"|min|max|rank|index|id|no|year|unnamed_[0-9]+|wall_time|"
)
_NO_TASK = re.compile(
    rf"{_NO_METHOD.pattern}|(.*_)?(mean|median|average|avg|iqm|superhuman|optimality_gap)(_.*)?"
)
_NO_RESULT = {"method": _NO_METHOD, "task": _NO_TASK}
_LISTED = 12
# scores.csv says in every row what its scores are.
_RULE = re.compile(r"Final score: (?:(?!a table's)(.+?), (?:the|as) )?.*(Lower|Higher) is better\.")


class TableLayout(NamedTuple):
    rows: pd.DataFrame
    roles: dict[str, list[int]]
    columns: dict[int, dict[str, str]]  # of scores, each with the roles that its heading gives
    metric: str | None = None  # if the table itself names it
    mode: Mode | None = None
    notes: Sequence[str] = ()


def find_layout(header: Header, rows: pd.DataFrame, request: TableHints, stem: str) -> TableLayout:
    header = header._replace(roles=(roles := _filled_roles(header, rows)))
    taken = {place for places in roles.values() for place in places}
    free = [place for place in rows if place not in taken and has_numbers(rows[place])]
    if request.headings:
        return _wide(header, rows, free, request.headings.removesuffix("s"))
    if any(name.endswith("__MIN") for name in header.names) or (
        header.place("step") == 0 and all(" - " in name for name in header.names[1:])
    ):
        return _chart(header, rows, request)
    if layout := _long(header, rows, free, request, stem):
        return layout
    if seeds := {n: seed[1] for n in free if (seed := _SEED.fullmatch(key(header.names[n])))}:
        return TableLayout(rows, roles, {place: {"seed": seed} for place, seed in seeds.items()})
    names = [header.names[place] for place in free]
    by_method = roles.keys() & {"method", "name"}
    if "task" not in roles and any(map(game_of, names)):
        return _wide(header, rows, free, "task")
    by_game = any(map(game_of, rows[0].fillna("")))
    measures = [place for place in free if direction(header.names[place])]
    # An export has a run's duration whether or not its score was among the columns chosen.
    alone = [key(name) for name in names if name]
    if measures and len(alone) == 1 and alone != ["runtime"] and not request.insisted:
        return TableLayout(rows, roles, {measures[0]: {}}, header.names[measures[0]])
    if free and not (by_method or measures) and (by_game or roles.keys() & {"task", "seed"}):
        return _wide(header, rows, free, "method")
    raise _no_column(header, request.metric or "score", free)


def _filled_roles(header: Header, rows: pd.DataFrame) -> dict[str, list[int]]:
    """The header's roles, less those that the rows do not bear out."""
    roles = {
        role: places
        for role, places in header.roles.items()
        if key(header.names[places[0]]) in ("method", "task")
        or role == "score"
        or not rows[places].fillna("").isin(["", "-"]).all(axis=None)
    }
    if "seed" not in roles and "name" in roles and key(header.names[roles["name"][0]]) == "run":
        runs = rows[roles["name"][0]]
        if "method" in roles or runs.str.fullmatch("[0-9]+").all():
            roles["seed"] = roles.pop("name")
    if "step" in roles:
        names = [
            n for role in ("method", "task", "seed", "name", "id") for n in roles.get(role, ())
        ]
        is_curve = not names or rows[names].duplicated().any()
        if not (is_curve and has_numbers(rows[roles["step"][0]])):
            del roles["step"]
    return roles


def _no_column(header: Header, wanted: str, numeric: Sequence[int]) -> InputError:
    if not (names := [header.names[place] for place in numeric if header.names[place]]):
        return InputError(
            f"line {header.line}: has no column named {wanted}, and no other of numbers. A score "
            "table has a header such as method,task,seed,score, and this has "
            f"{quoted(header.names)}"
        )
    names.sort(key=lambda name: not direction(name))
    listed = some(map(repr, names), _LISTED)
    return InputError(
        f"line {header.line}: has no column named {wanted}. Those of numbers are {listed}. "
        "Choose one with --metric or with --column score=HEADING. If each is a method or a task, "
        "add --headings methods or --headings tasks"
    )


def _long(
    header: Header, rows: pd.DataFrame, free: list[int], request: TableHints, stem: str
) -> TableLayout | None:
    """One column of scores: that of --column, the metric's own, or one with a general name."""
    roles, wanted, place = header.roles, request.metric, header.place("score")
    heading = "" if place is None else key(header.names[place])
    is_mapped = place is not None and bool(header.mapped & {*request.columns.get("score", ())})
    if wanted and not is_mapped:
        named = find(header.names, wanted) or find(header.names, wanted.split("/")[-1])
        if len(named) > 1:
            raise InputError(f"line {header.line}: has two columns named {wanted}. Rename one")
        if named and named != [place]:
            return TableLayout(rows, roles, {named[0]: {}}, wanted)
        is_mapped = key(wanted) == heading
    if place is None:
        return None
    layout = TableLayout(rows, roles, {place: {}})
    if heading in ("score", "return") and direction(header.names[place]) == "min":  # by an arrow
        return layout._replace(metric=wanted if is_mapped else None, mode="min")
    if heading == "score" and (rules := find(header.names, "rule")):
        said = {found.groups() for found in map(_RULE.match, rows[rules[0]].fillna("")) if found}
        if len(said) > 1:
            raise InputError("joins comparisons of several metrics or directions. Keep one")
        for name, better in said:
            return layout._replace(metric=name, mode="min" if better == "Lower" else "max")
    if "metric" in roles and (
        heading == "value" or key(header.names[roles["metric"][0]]) == "metric"
    ):
        metrics = rows[roles["metric"][0]].fillna("")
        name = _one_of(list(metrics.unique()), wanted)
        return layout._replace(rows=rows[metrics == name], metric=wanted or label(name) or None)
    if is_mapped:
        general = heading in ("score", "return")
        return layout._replace(metric=wanted or (None if general else header.names[place]))
    if heading == "value" and "-tag-" in stem:  # TensorBoard's name for a download
        return layout._replace(metric=re.sub(r" ?\([0-9]+\)$", "", stem.rpartition("-tag-")[2]))
    others = [n for n in free if key(header.names[n]) not in ("", "wall_time", "timestamp", "step")]
    if (request.insisted and others) or (heading == "return" and direction(wanted or "") == "min"):
        raise _no_column(header, wanted or "", [place, *others])
    return layout._replace(metric=None if heading != "value" or wanted else header.names[place])


def _one_of(metrics: list[str], wanted: str | None) -> str:
    places = find(metrics, wanted) or find(metrics, wanted.split("/")[-1]) if wanted else None
    chosen = metrics if places is None else [metrics[place] for place in places]
    if len(chosen) != 1:
        raise InputError(
            f"holds the metrics {quoted(list(map(label, metrics)))}. Choose one with --metric"
        )
    return chosen[0]


def _chart(header: Header, rows: pd.DataFrame, request: TableHints) -> TableLayout:
    """A chart of W&B: its x axis, and then `RUN - METRIC`, each with a __MIN and a __MAX."""
    lines = {
        place: name.rpartition(" - ")
        for place, name in enumerate(header.names)
        if " - " in name and not name.endswith(("__MIN", "__MAX", " - _step"))
    }
    metric = _one_of(list(dict.fromkeys(line[2] for line in lines.values())), request.metric)
    columns = {place: {"name": line[0]} for place, line in lines.items() if line[2] == metric}
    return TableLayout(rows, {"step": [0]}, columns, request.metric or metric)


def _wide(header: Header, rows: pd.DataFrame, free: list[int], role: str) -> TableLayout:
    """Each heading names a method, or each a task. By default the first column is the other."""
    roles, other = dict(header.roles), "task" if role == "method" else "method"
    if other not in roles and not any(0 in places for places in roles.values()) and 0 not in free:
        roles[other] = [0]
    # A method may well be called "Model" or "Agent", but it has numbers.
    for name in ("method", "name", "score"):
        if name != other and name in roles and has_numbers(rows[roles[name][0]]):
            free = sorted([*free, *roles.pop(name)])
    columns = {n: {role: header.names[n]} for n in free if not _is_summary(header.names[n], role)}
    taken = {*columns, *(place for places in roles.values() for place in places)}
    left = [name for place, name in enumerate(header.names) if name and place not in taken]
    notes = [f"the columns {quoted(left)} are no {role}'s scores, and are left out"] if left else []
    if other in roles:
        names = rows[roles[other][0]].fillna("").map(label)
        if (summaries := names.map(lambda name: _is_summary(name, other)) & names.ne("")).any():
            notes.append(
                f"the rows {quoted(list(names[summaries]))} are summaries, and are left out"
            )
            rows = rows[~summaries]
    return TableLayout(rows, roles, columns, notes=notes)


def _is_summary(name: str, role: str) -> bool:
    return bool(_NO_RESULT[role].fullmatch(key(name)))
