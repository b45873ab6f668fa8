"""Read episodes in another tool's format into a data set to train on."""

import math
import re
import shlex
from argparse import Namespace

from swm_ray.buckets.path import reached
from swm_ray.cli.arguments import Answer, Parser
from swm_ray.data.importers.options import FORMATS, ImportOptions
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice

_SIDES = range(8, 4097)


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "source", metavar="SRC", help="a folder, a file, or a Hugging Face id such as lerobot/pusht"
    )
    add("--out", metavar="DIR", required=True, help="a new folder for the data set")
    add("--format", help=f"{', '.join(FORMATS)} (default: as the layout shows)")
    add(
        "--image",
        dest="image_key",
        metavar="KEY,...",
        help="the frames: one key for each camera, or 'none'",
    )
    add("--action", dest="action_key", metavar="KEY,...", help="the actions")
    add("--proprio", dest="proprio_key", metavar="KEY,...", help="the proprioception, or none")
    add("--state", dest="state_key", metavar="KEY,...", help="the true state, or none")
    add("--reward", dest="reward_key", metavar="KEY", help="the rewards, or none")
    add(
        "--terminal",
        dest="terminal_key",
        metavar="KEY",
        help="the flags that mark a true end of an episode, not a time limit",
    )
    add(
        "--relative-to",
        metavar="KEY",
        help="make absolute actions relative, by subtracting the first numbers of this key",
    )
    add(
        "--action-scale",
        type=float,
        default=1.0,
        metavar="X",
        help="multiply actions by X, after --relative-to if that is given",
    )
    add("--skip-bad", action="store_true", help="leave faulty episodes out, and list them")
    add("--episodes", type=int, metavar="N", help="import only the first N episodes")
    add("--size", metavar="N|HxW", help="resize the frames")
    add(
        "--pixel-range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the values that black and white have in SRC",
    )
    add("--bgr", action="store_true", help="red and blue are swapped in SRC, as OpenCV has them")
    add(
        "--header",
        type=str.lower,
        choices=("yes", "no"),
        help="for a table of actions whose first row is 0,1,...: whether that row is a header",
    )
    add(
        "--action-type",
        type=str.lower,
        choices=("continuous", "discrete"),
        help="by default, actions are discrete if the source says so, or if each is one integer "
        "or one-hot",
    )
    add(
        "--dummy-action",
        type=str.lower,
        choices=("first", "last"),
        help="which action to drop if an episode has as many actions as frames (default: last)",
    )
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    options = _options(arguments)

    from swm_ray.cameras import as_cameras, described
    from swm_ray.data.dataset import RECORD
    from swm_ray.data.importers.pipeline import import_dataset
    from swm_ray.progress import Progress
    from swm_ray.storage.downloads import on_disk
    from swm_ray.storage.files import read_json
    from swm_ray.storage.hub import dataset_folder
    from swm_ray.storage.locations import anchor

    out = anchor(arguments.out)
    try:
        with on_disk(dataset_folder(arguments.source) or reached(arguments.source)) as source:
            imported = import_dataset(source, out, options, Progress)
    except KeyboardInterrupt:
        notice("Stopped. An import does not resume: the same command starts it again")
        return Answer("", 130)
    record = read_json(out / RECORD)
    if arguments.json:
        return Answer.of_json({"out": str(out), "imported": imported, **record})
    keys, choices = record["keys"], record["choices"]
    sizes = described(as_cameras(record.get("cameras", ())), record["frame_shape"])
    actions = f"{len(record['action_bounds'][0])} continuous"
    if choices:
        actions = f"discrete, {choices[0]} to {choices[-1]}"
    skipped = f", {record['skipped']} left out" if record["skipped"] else ""
    held_out = len(record.get("validation", ()))
    validation = f", {held_out} for validation" if held_out else ""
    rows = [
        ("Data set", f"{out}{'' if imported else ', already imported'}"),
        ("Episodes", f"{record['episodes']}, from {record['source']}{validation}{skipped}"),
        ("Frames", f"{record['frames']} of {sizes}, from {keys['image'] or 'no key'}"),
        ("Actions", f"{actions}, from {', '.join(keys['action'])}"),
    ]
    for role in ("proprio", "state"):
        found = f"{record[f'{role}_width']} numbers, from {', '.join(keys[role])}"
        rows.append((role.title(), found if keys[role] else "none"))
    for label, role in (("Rewards", "reward"), ("Endings", "terminal")):
        rows += [(label, f"from {', '.join(keys[role])}")] if keys.get(role) else []
    return Answer.of_rows([*rows, ("Next", f"swm-ray dataset inspect {shlex.quote(str(out))}")])


def _options(arguments: Namespace) -> ImportOptions:
    roles = ("image", "action", "proprio", "state", "reward", "terminal")
    keys = {role: getattr(arguments, f"{role}_key") for role in roles}
    named = {"SRC": arguments.source, "--out": arguments.out} | {f"--{k}": keys[k] for k in keys}
    for flag in (flag for flag, value in named.items() if value == ""):
        raise InputError(f"{flag} is empty. Give it a value")
    kind = None if arguments.format is None else arguments.format.lower().replace("_", "-")
    if kind is not None and kind not in FORMATS:
        raise InputError(f"unknown format '{arguments.format}'. {suggest(kind, FORMATS)}")
    if arguments.episodes is not None and arguments.episodes < 2:
        raise InputError("--episodes must be at least 2, as training holds episodes out")
    if not 0 < abs(arguments.action_scale) < math.inf:
        raise InputError("--action-scale takes a finite number other than 0")
    ends = arguments.pixel_range
    if ends and not 0 < ends[1] - ends[0] < math.inf:
        raise InputError("--pixel-range takes black's value and then white's higher one, as in 0 1")
    return ImportOptions(
        format=kind,
        episodes=arguments.episodes,
        size=None if arguments.size is None else _size(arguments.size),
        pixel_range=ends and (ends[0], ends[1]),
        discrete=arguments.action_type and arguments.action_type == "discrete",
        dummy_action=arguments.dummy_action,
        bgr=arguments.bgr,
        relative_to=arguments.relative_to,
        action_scale=arguments.action_scale,
        skip_bad=arguments.skip_bad,
        header=arguments.header and arguments.header == "yes",
        **keys,
    )


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([0-9]{1,9})(?:[xX,]([0-9]{1,9}))?", text)
    size = (int(sides[1]), int(sides[2] or sides[1])) if sides else (0, 0)
    if not all(side in _SIDES for side in size):
        raise InputError(
            f"--size: '{text}' is not a size. Give 224, or height by width as 96x128, with sides "
            f"from {_SIDES[0]} to {_SIDES[-1]}"
        )
    return size
