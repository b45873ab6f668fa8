"""The columns of a table that fill a role unasked: one vector, where no other reading is left."""

import re
from collections.abc import Collection

from swm_ray.data.importers.source import Columns
from swm_ray.errors import InputError

_UNIT = r"( ?[(\[][^0-9]+[)\]])?"
_PART = re.compile(rf"(?P<stem>.*?)[ _.(\[-]*(?P<place>[0-9]+|[xyz])[)\]]?{_UNIT}")
COUNTER = re.compile(rf"|(t|time|timestamp|timestep|step|frame|index|frame_index){_UNIT}")
_OUTCOME = re.compile(r"rewards?|dones?|terminals?|terminated|truncated|episode|unnamed: 0")


def named_fields(columns: Columns, role: str) -> list[str]:
    """Those that bear the role's name, as `action` or `action_0` and `action_1` do."""
    kinds = ("field", "text") if role == "action" else ("field",)
    family = re.compile(rf"{role}s?([^a-z:].*|[xyz])?")
    found = [key for key in columns if columns[key].kind in kinds and family.fullmatch(key)]
    if not found or (len(found) == 1 and re.fullmatch(f"{role}s?{_UNIT}", found[0])):
        return found
    if (vector := _vector(found)) and re.fullmatch(f"{role}s?", vector[0]):
        return vector[1]
    raise _unclear(role, found)


def remaining_fields(columns: Columns, role: str, keys: Collection[str]) -> list[str]:
    """Of `keys`, all that could fill the role, if they are one column or one vector."""
    names = {key: key.removeprefix(f"{role}:") for key in keys}
    found = [k for k in keys if not (COUNTER.fullmatch(names[k]) or _OUTCOME.fullmatch(names[k]))]
    fields = [key for key in found if columns[key].kind == "field"]
    if not fields or (found == fields and len(fields) == 1):
        return fields
    if found == fields and (vector := _vector(fields)):
        return vector[1]
    raise _unclear(role, found)


def _vector(keys: list[str]) -> tuple[str, list[str]] | None:
    """The stem and the keys in order, if they differ only by a number, or by x, y and z."""
    parts = [part for part in map(_PART.fullmatch, keys) if part]
    if len(parts) < len(keys) or len({(p["stem"], p["place"].isdigit()) for p in parts}) > 1:
        return None
    parts.sort(key=lambda part: part["place"].zfill(20))
    return parts[0]["stem"], [part[0] for part in parts]


def _unclear(role: str, keys: list[str]) -> InputError:
    return InputError(
        f"its table does not say which of {', '.join(map(repr, keys[:40]))} are the {role}. Name "
        f"those with --{role}, in order and joined by commas"
        + ("" if role == "action" else ", or say none")
    )
