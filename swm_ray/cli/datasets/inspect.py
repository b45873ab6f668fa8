"""Print the counts, ranges and faults of a data set's or a run's episodes, and draw some."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING, Any

from swm_ray.buckets.path import AnyPath
from swm_ray.cli.arguments import Answer, Parser
from swm_ray.errors import InputError
from swm_ray.log import counted

if TYPE_CHECKING:
    from swm_ray.data.dataset import Dataset
    from swm_ray.data.inspection import Inspection

_SHEET = "contact_sheet.png"
_SHOWN = 8  # dimensions or episodes. JSON has them all


def declare(parser: Parser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", help="what `dataset import` wrote, or a run folder"
    )
    parser.add_argument("--out", metavar="PNG", help=f"the contact sheet (default: DIR/{_SHEET})")
    parser.add_json()


def run(arguments: Namespace) -> Answer:
    from swm_ray.data.dataset import Dataset
    from swm_ray.data.inspection import inspect
    from swm_ray.progress import Progress
    from swm_ray.report.contact_sheet import contact_sheet
    from swm_ray.storage.files import write_bytes
    from swm_ray.storage.locations import find_run
    from swm_ray.swm.settings import DynamicsConfig

    default = {name: field.default for name, field in DynamicsConfig.model_fields.items()}
    needed = (default["history"] + default["rollout_steps"] - 1) * default["frameskip"] + 1
    if ((folder := find_run(arguments.folder)) / "state.json").is_file():
        dataset, needed = _collected(folder)
    else:
        dataset = Dataset.open(folder)
    sheet = _sheet_path(folder, arguments.out)
    with Progress("inspect", dataset.episodes, "episodes") as progress:
        found = inspect(dataset, needed, progress.update)
    if found.pixels:
        write_bytes(sheet, contact_sheet(dataset, found))
    status = int(len(found.lengths) < dataset.episodes)
    if not arguments.json:
        drawn = str(sheet) if found.pixels else "none, as no frame can be read"
        return Answer.of_rows([*_rows(dataset, found), ("Sheet", drawn)], status)
    record = {name: value for name, value in vars(dataset).items() if name not in ("path", "store")}
    record |= {
        "lengths": _lengths(found),
        "pixels": found.pixels,
        "twins": found.twins,
        "ranges": {name: spread._asdict() for name, spread in found.ranges.items()},
        "faults": [fault._asdict() for fault in found.faults],
        "contact_sheet": str(sheet) if found.pixels else None,
    }
    return Answer.of_json(record, status)


def _collected(folder: AnyPath) -> tuple["Dataset", int]:
    """A run's episodes, and the stored frames that one of its training windows spans."""
    from swm_ray.data.dataset import Dataset
    from swm_ray.engine.collect import episode_store
    from swm_ray.engine.keys import StageKeys
    from swm_ray.storage.locations import cache_folder
    from swm_ray.storage.run_folder import RunFolder

    config: Any = (run := RunFolder(folder)).config()
    if "collect" not in run.finished:
        raise InputError(f"{folder}: has not finished a `collect` stage, as SWM's runs do first")
    keys = StageKeys(config, run.inputs, run.revisions)
    store = episode_store(config, cache := cache_folder(config, folder), keys)
    if not all(store.path(shard).exists() for shard in range(len(store.spans))):
        raise InputError(
            f"{folder}: its episodes are no longer in {cache}. To collect them again:\n"
            f"swm-ray train --config {shlex.quote(str(run.config_path))} --until collect --out NEW"
        )
    dynamics = getattr(config, "dynamics", None)
    window = (dynamics.window_frames - 1) * dynamics.frameskip // store.stride if dynamics else 1
    return Dataset.of(store, folder.name), window + 1


def _sheet_path(folder: AnyPath, out: str | None) -> AnyPath:
    from swm_ray.report.contact_sheet import is_contact_sheet
    from swm_ray.storage.files import obstacle
    from swm_ray.storage.locations import anchor

    sheet = folder / _SHEET if out is None else anchor(out)
    if sheet.is_dir():
        sheet /= _SHEET
    if sheet.suffix.lower() != ".png":
        raise InputError(f"--out: {out} is not a folder or a PNG file. End its name in .png")
    if sheet.exists() and not is_contact_sheet(sheet):
        raise InputError(f"{sheet}: is there, and is no contact sheet. Name another with --out")
    if blocked := obstacle(sheet.parent):
        raise InputError(f"{blocked}: cannot be written to. Put the sheet elsewhere with --out")
    return sheet


def _lengths(found: "Inspection") -> dict[str, float] | None:
    lengths = found.lengths.values()
    return dict(min=min(lengths), median=median(lengths), max=max(lengths)) if lengths else None


def _rows(dataset: "Dataset", found: "Inspection") -> Iterator[tuple[str, str]]:
    from swm_ray.cameras import described

    yield "Data set", f"{dataset.name}, from {dataset.source}, hash {dataset.hash[:12]}"
    yield "Episodes", str(dataset.episodes)
    if dataset.validation:
        numbers = ", ".join(_few([str(episode) for episode in dataset.validation]))
        yield "Held out", f"{len(dataset.validation)}, the source's validation split: {numbers}"
    if found.twins:
        groups = counted(len(found.twins), "group")
        yield "Twins", f"{sum(map(len, found.twins))} episodes, in {groups} of equal ones"
    yield "Frames", f"{dataset.frames} of {described(dataset.cameras, dataset.frame_shape)}"
    if lengths := _lengths(found):
        yield (
            "Lengths",
            f"{lengths['min']} to {lengths['max']} frames, median {lengths['median']:g}",
        )
    if found.pixels:
        yield "Pixels", f"{found.pixels[0]} to {found.pixels[1]}"
    for name, spread in found.ranges.items():
        if name == "actions" and dataset.choices:
            shares = zip(dataset.choices, spread.mean, strict=True)
            lines = [f"{choice}: {share:.1%} of steps" for choice, share in shares]
        else:
            lines = [
                f"[{place}] {low:.4g} to {high:.4g}, mean {mean:.4g}, std {std:.4g}"
                for place, (low, high, mean, std) in enumerate(zip(*spread, strict=True))
            ]
        for place, line in enumerate(_few(lines) or ["none"]):
            yield "" if place else name.title(), line
    for fault in found.faults:
        numbers = ", ".join(_few([str(episode) for episode in fault.episodes]))
        where = f"episode{'s' * (len(fault.episodes) > 1)} {numbers}: " if numbers else ""
        yield "Fault", where + fault.message
    if not found.faults:
        yield "Faults", "none found"


def _few(texts: list[str]) -> list[str]:
    return (
        texts if len(texts) <= _SHOWN + 1 else [*texts[:_SHOWN], f"and {len(texts) - _SHOWN} more"]
    )
