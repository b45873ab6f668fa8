"""Which row of a score table is its header, and what each column gives."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swm_ray.data.labels import label, label_key
from swm_ray.data.numbers import is_number
from swm_ray.data.tables import Cells
from swm_ray.errors import InputError

MAX_PREAMBLE = 20  # rows above the header

# For each role, groups of headings. A later group counts only if the table has none of the earlier.
_HEADINGS = {
    "method": ("method", "algorithm algo agent", "alg model exp_name", "group"),
    "task": ("task", "game env environment", "env_id env_name gym_id task_name", "dataset"),
    "seed": ("seed", "random_seed trial"),
    "score": ("score", "return", "value"),
    "status": ("status", "state", "finished completed"),
    "step": ("step", "global_step", "timestep timesteps", "steps", "iteration", "epoch", "frames"),
    "name": ("name", "mlflow_runname run_name", "run"),
    "id": ("run_id",),
    "metric": ("metric", "tag key"),
}
ROLES = ("method", "task", "seed", "score", "status", "step")  # that --column may give


class TableHints(NamedTuple):
    """What the user has said about the tables."""

    metric: str | None = None
    insisted: bool = False  # whether the metric is from --metric, and not from the runs
    columns: Mapping[str, Sequence[str]] = {}
    headings: str | None = None
    sheet: str | None = None


class Header(NamedTuple):
    line: int
    names: list[str]
    roles: dict[str, list[int]]
    mapped: set[str]  # the headings of --column that it has

    def place(self, role: str) -> int | None:
        return self.roles[role][0] if role in self.roles else None


def key(name: str) -> str:
    """Equal for `Eval Return (%)` and `eval/return`."""
    return "_".join(re.findall(r"[^\W_]+", label_key(name)))


def parse_columns(words: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for word in words:
        role, equals, heading = (part.strip() for part in word.partition("="))
        if not equals or (role := role.lower()) not in ROLES:
            raise InputError(
                f"--column: '{word}' is not ROLE=HEADING, as in method=Name. The roles are "
                f"{', '.join(ROLES)}"
            )
        if role in columns and role not in ("method", "task"):
            raise InputError(f"--column: {role} is given twice. Keep one")
        columns.setdefault(role, []).extend([heading] if heading else [])
    return columns


def find(names: Sequence[str], wanted: str) -> list[int]:
    """The columns of that name: as written, or else apart from an export's prefix."""
    keys, bare = list(map(key, names)), list(map(_bare, names))
    for spelled, sought in ((names, wanted), (keys, key(wanted)), (bare, key(wanted))):
        if places := [place for place, name in enumerate(spelled) if name and name == sought]:
            return places
    return []


def find_header(table: Cells, request: TableHints) -> Header:
    """Of the first rows, that with most known headings, and then the earliest that is no title."""
    rows = {line: table.row(line) for line in table.cells.index[: MAX_PREAMBLE + 1]}
    width = max(map(len, rows.values()))
    headers = [_header(line, list(map(label, row)), request) for line, row in rows.items()]
    headers = [one for one in headers if len(one.names) > 1] or headers
    # A run's row may hold a word such as "model", but it also holds a number.
    numbers = table.cells.loc[list(rows)].apply(is_number, axis=1).any(axis=1)
    headers = [one for one in headers if len(one.roles) > 1 or not numbers[one.line]] or headers
    header = max(headers, key=lambda one: (len(one.roles), len(one.names) == width))
    for role, places in header.roles.items():
        if len(places) > max(1, len(request.columns.get(role, ()))) and role in ROLES:
            raise InputError(
                f"line {header.line}: columns {places[0] + 1} and {places[1] + 1} both give the "
                f"{role}. Rename one, or choose with --column {role}=HEADING"
            )
    return header


def _bare(name: str) -> str:
    return key(re.sub(r"^(metrics|params|tags|config|summary)[./:]", "", name))


def _header(line: int, names: list[str], request: TableHints) -> Header:
    roles, mapped = {}, set[str]()
    for role, headings in request.columns.items():
        found = [find(names, heading) for heading in headings]
        if all(found):  # another table may be the one that is meant
            roles[role] = [place for places in found for place in places]
            mapped.update(headings)
    taken = {place for places in roles.values() for place in places}
    keys = [_bare(name) for name in names]
    for role, groups in _HEADINGS.items():
        for group in groups:
            places = [place for place, name in enumerate(keys) if name in group.split()]
            # A run's name tells it from the others, whatever else it is taken for.
            places = [place for place in places if role == "name" or place not in taken]
            if places:
                roles.setdefault(role, places)
    return Header(line, names, {role: places for role, places in roles.items() if places}, mapped)
