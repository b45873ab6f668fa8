"""Which of a recording's columns are the frames, the actions, the proprioception and the state."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from swm_ray.cameras import camera_names
from swm_ray.data.importers.fields import named_fields, remaining_fields
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import is_picture
from swm_ray.data.importers.source import Columns
from swm_ray.errors import InputError

# LeRobot's `observation.state` is what the robot senses of itself.
_USUAL = {
    "action": r"(.*/)?actions?(/.*)?",
    "proprio": r"(.*[/.])?(proprio|proprios|proprioception|agent_pos)|observation\.state",
    "state": r"(.*/)?states?|observation\.environment_state",
}
# A `done` is left out, because it is raised at a time limit too.
_OUTCOMES = {
    "reward": r"(data/|next\.)?rewards?",
    "terminal": r"(data/)?(is_terminal|terminations|terminated|terminals?)",
}
_FOLLOWING = re.compile(r"(.*/)?next[_.].*", re.IGNORECASE)
_LISTED = 40


class Keys(NamedTuple):
    """Several keys in one role are joined side by side."""

    image: list[str]
    action: list[str]
    proprio: list[str]
    state: list[str]
    reward: list[str]
    terminal: list[str]
    origin: list[str]  # of absolute actions


def refuse_pickles(columns: Columns, options: ImportOptions) -> None:
    """A pickle may hide the frames or the actions, so it is passed over only if those are named."""
    pickled = [key for key, column in columns.items() if column.kind == "pickled"]
    if pickled and not (options.image and options.action):
        raise InputError(
            f"'{pickled[0]}' is a pickle, which could run code and is never opened. Save it as an "
            "array of numbers, or leave it out by naming other keys with --image and --action"
        )


def choose(columns: Columns, options: ImportOptions) -> Keys:
    pictures = [key for key in columns if _shows(columns, key) and not _FOLLOWING.fullmatch(key)]
    if (options.image or "").lower() == "none":
        images = []
    elif options.image:
        images = [_find(columns, "image", name) for name in camera_names("--image", options.image)]
        for image in (image for image in images if not _shows(columns, image)):
            raise InputError(
                f"--image: {_listing(columns, [image])} is not pictures, which have a height, a "
                f"width and 1, 3 or 4 channels. Pictures here: {_listing(columns, pictures)}"
            )
    elif len(pictures) == 1:
        images = pictures
    elif pictures:
        raise InputError(
            f"has several cameras: {_listing(columns, pictures)}. Choose one with --image, or "
            "several joined by commas"
        )
    else:
        raise InputError(
            f"has no pictures among {_listing(columns, columns)}. Name their key with --image. "
            "Dreamer can learn from numbers alone: pass --image none --state KEY"
        )
    numeric = {key: column for key, column in columns.items() if not _shows(columns, key)}
    proprio = _role(numeric, "proprio", options.proprio)
    state = _role(numeric, "state", options.state)
    if not (images or proprio or state):
        raise InputError(
            f"--image none needs --state to name the observation: {_listing(columns, numeric)}"
        )
    action = _role(numeric, "action", options.action)
    if not action and options.action is None:
        taken = {*proprio, *state}
        rest = [key for key in numeric if key not in taken and numeric[key].kind != "part"]
        rest = [key for key in rest if not key.startswith(("proprio:", "state:"))]
        action = remaining_fields(numeric, "action", rest)
    if not action:
        raise InputError(
            f"has no actions among {_listing(columns, numeric)}. Name their key with --action"
        )
    reward = _outcome(numeric, "reward", options.reward)
    terminal = _outcome(numeric, "terminal", options.terminal)
    origin = _role(numeric, "relative-to", options.relative_to or "none")
    return Keys(images, action, proprio, state, reward, terminal, origin)


def _outcome(columns: Columns, role: str, named: str | None) -> list[str]:
    if named is not None:
        return _role(columns, role, named)
    usual = re.compile(_OUTCOMES[role], re.IGNORECASE)
    return [key for key in columns if usual.fullmatch(key) and columns[key].kind != "text"][:1]


def _shows(columns: Columns, key: str) -> bool:
    return columns[key].kind == "encoded" or is_picture(columns[key].row)


def _role(columns: Columns, role: str, named: str | None) -> list[str]:
    if named is not None:
        names = [] if named.lower() == "none" else named.split(",")
        return [_find(columns, role, name.strip()) for name in names]
    if fields := named_fields(columns, role):
        return fields
    own = [key for key in columns if key.startswith(f"{role}:")]
    if fields := remaining_fields(columns, role, own):
        return fields
    usual = re.compile(_USUAL[role], re.IGNORECASE)
    found = [key for key in columns if usual.fullmatch(key) and not _FOLLOWING.fullmatch(key)]
    found = [key for key in found if columns[key].kind not in ("text", "part")]
    if len(found) > 1:
        raise InputError(
            f"several keys could be the {role}: {_listing(columns, found)}. Name one with "
            f"--{role}, or join some with commas" + ("" if role == "action" else ", or say none")
        )
    return found


def _find(columns: Columns, role: str, name: str) -> str:
    """The key itself, or else the only key that ends in it."""
    if name in columns:
        return name
    ending = re.compile(rf"(.*[/.:])?{re.escape(name)}", re.IGNORECASE)
    found = [key for key in columns if ending.fullmatch(key)]
    found = [key for key in found if not _FOLLOWING.fullmatch(key)] or found
    found = [key for key in found if re.match(f"{role}s?[.:]", key)] or found  # its own table's
    if len(found) != 1:
        cause = "several keys end in" if found else "there is no key"
        raise InputError(
            f"--{role}: {cause} '{name}'. Choose from: {_listing(columns, found or columns)}"
        )
    return found[0]


def _listing(columns: Columns, keys: Iterable[str]) -> str:
    named = [f"'{key}' {list(columns[key].row) or ''}".rstrip() for key in keys]
    return ", ".join(named[:_LISTED] + ["..."] * (len(named) > _LISTED)) or "none"
