"""Download a data set: `davis` is Distracting Control's background clips."""

from argparse import Namespace

from swm_ray.buckets.path import is_url
from swm_ray.cli.arguments import Answer, Parser, refuse_empty_folders
from swm_ray.errors import InputError, suggest

_DATASETS = ("davis",)


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("name", metavar="davis", help="DAVIS 2017 TrainVal at 480p")
    add("--out", metavar="DIR", help="the folder for it (default: ~/.cache/swm_ray/davis)")
    add("--url", help="a mirror of the zip archive, or file:// and a copy's path")
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    import shlex
    from pathlib import Path

    from swm_ray.data import davis

    if arguments.name.lower() not in _DATASETS:
        hint = suggest(arguments.name, _DATASETS)
        raise InputError(f"unknown dataset '{arguments.name}'. {hint}")
    refuse_empty_folders(arguments, "out")
    if is_url(arguments.out or ""):
        raise InputError("--out: environments read their videos from a disk. Name a local folder")
    out = Path(arguments.out) if arguments.out else davis.default_folder()
    root, clips, frames, downloaded = davis.fetch(
        out, davis.URL if arguments.url is None else arguments.url
    )
    if arguments.json:
        return Answer.of_json(
            {"backgrounds": str(root), "clips": clips, "frames": frames, "downloaded": downloaded}
        )
    state = "downloaded" if downloaded else "already there"
    return Answer.of_rows(
        [
            ("DAVIS", f"{clips} clips, {frames} frames, {state}"),
            ("Setting", shlex.quote(f"env.backgrounds={root}")),
        ]
    )
