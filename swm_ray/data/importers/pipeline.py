"""An import from end to end. The data set appears whole or not at all."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.data.dataset import EPISODES, RECORD, Dataset
from swm_ray.data.episodes import EpisodeStore, Excerpt
from swm_ray.data.importers.conversion import Conversion
from swm_ray.data.importers.detection import open_source
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import BlamedError, Source, blame
from swm_ray.data.importers.survey import Survey, survey
from swm_ray.data.shards import cut
from swm_ray.errors import InputError, RunError
from swm_ray.log import notice
from swm_ray.storage.files import TEMPORARY, nearest_existing, write_json, writing
from swm_ray.storage.folders import check_empty, held
from swm_ray.storage.leftovers import scratch_folder

# A shard is the unit of training's work, so long episodes go fewer to a shard.
_SHARD_EPISODES, _SHARD_FRAMES = 16, 4096
_UNFINISHED = f"{TEMPORARY}import"


class Meter(Protocol):
    def update(self, done: int) -> None: ...


Meters = Callable[[str, int, str], AbstractContextManager[Meter]]  # label, total, unit


def import_dataset(path: Path, out: AnyPath, options: ImportOptions, meters: Meters) -> bool:
    """False if `out` holds this very import already."""
    with blame(path):
        kind, source = open_source(path, options)
    if (out / RECORD).is_file():
        dataset = Dataset.open(out)
        dataset.verify()
        with blame(path):
            _check_same(dataset, source, options, meters)
        return False
    with writing(out), ExitStack() as stack:
        stage = _make_stage(out, stack)
        with blame(path):
            found = _survey(source, options, meters)
        if found.unused:
            notice(f"Keys not imported: {', '.join(found.unused)}")
        for what, cause in found.lost.items():
            notice(f"warning: {what} are not imported. {cause}")
        faults = [
            fault.removeprefix(f"{path.parent}/") for _, fault in sorted(found.faults.items())
        ]
        for fault in faults:
            notice(f"Left out {fault}")
        size = max(1, min(_SHARD_EPISODES, _SHARD_FRAMES * found.episodes // found.frames))
        store = EpisodeStore(stage / EPISODES, cut(found.episodes, size))
        with meters("import", found.frames, "frames") as meter:
            conversion = Conversion(found, options, meter.update)
            with closing(conversion.episodes(source)) as episodes:
                for shard, span in enumerate(store.spans):
                    some = islice(episodes, len(span))
                    store.write_episodes(shard, some, frame_stride=1, cameras=found.cameras)
        if conversion.frames != found.frames:
            raise RunError(
                f"{path}: changed during the import. Repeat it once nothing writes there"
            )
        record = {
            "name": out.name,
            "source": kind,
            **_facts(found),
            "shard_episodes": size,
            "frame_shape": store.frame_shape,
            "hash": store.content_hash(),
            "outcomes_hash": conversion.outcomes.hexdigest()
            if found.keys.reward or found.keys.terminal
            else None,
            "keys": found.keys._asdict() | {"image": ",".join(found.keys.image)},
            "pixel_range": found.scales[0][:2] if found.scales else None,
            "skipped": len(found.short) + len(faults),
            "faults": faults,
        }
        write_json(stage / RECORD, record, sealed=True)
        if isinstance(stage, Path) and isinstance(out, Path):
            out.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(out)  # fails if anything but an empty folder took the name meanwhile
    return True


def _make_stage(out: AnyPath, stack: ExitStack) -> AnyPath:
    if isinstance(out, BucketPath):
        return _in_place(out, stack)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out: {out} holds other data. Name a new folder, or delete that one")
    if out.is_mount() or out == Path.cwd():
        raise InputError(f"--out: {out} is in use, and cannot be replaced. Name a folder inside it")
    nearest = nearest_existing(out.parent)
    try:
        return stack.enter_context(scratch_folder(nearest / out.name)) / "dataset"
    except OSError as error:
        raise InputError(
            f"--out: cannot write in {nearest}: {error.strerror}. Name another folder"
        ) from None


def _in_place(out: BucketPath, stack: ExitStack) -> BucketPath:
    """A bucket cannot rename, so there the record, which is written last, makes the data set."""
    unfinished = out / _UNFINISHED
    if not unfinished.is_file():
        check_empty(out, "a data set")
    stack.enter_context(held(out))
    if (out / RECORD).is_file():
        raise InputError(f"--out: another import has just made {out}. Repeat this one to compare")
    unfinished.write_bytes(b"")
    (out / EPISODES).remove_tree()
    stack.push(lambda failed, *_: None if failed else unfinished.unlink(missing_ok=True))
    return out


def _check_same(dataset: Dataset, source: Source, options: ImportOptions, meters: Meters) -> None:
    """By content: names, sizes and dates can stay as they were while a source changes."""
    found = _survey(source, options, meters)
    same = all(getattr(dataset, name) == value for name, value in _facts(found).items())
    with meters("compare", found.frames, "frames") as meter:
        conversion = Conversion(found, options, meter.update)
        with closing(conversion.episodes(source)) as episodes:
            stored = map(dataset.store.excerpt, range(dataset.episodes))
            same = same and all(map(_equal, islice(episodes, found.episodes), stored))
    # One that was imported without rewards serves as it always has, unless a flag asks for them.
    if dataset.outcomes_hash or {options.reward, options.terminal} - {None, "none"}:
        same = same and dataset.outcomes_hash == conversion.outcomes.hexdigest()
    if not same:
        raise BlamedError(
            f"--out: {dataset.path} holds a data set from other files or flags, or one that an "
            "earlier release read differently. Name a new folder, or delete that one"
        )


def _equal(one: Excerpt, other: Excerpt) -> bool:
    numbers = all(map(np.array_equal, one[1:4], other[1:4]))
    return numbers and all(map(np.array_equal, one.frames, other.frames))


def _survey(source: Source, options: ImportOptions, meters: Meters) -> Survey:
    count = min(source.episodes, options.episodes or source.episodes)
    with meters("check", count, "episodes") as meter:
        return survey(source, options, meter.update)


def _facts(found: Survey) -> dict[str, Any]:
    space = found.space
    return {
        "episodes": found.episodes,
        "frames": found.frames,
        "longest": found.longest,
        "action_bounds": [space.low, space.high],
        "choices": None if space.choices is None else list(space.choices),
        "proprio_width": found.first.proprio.shape[1],
        "state_width": found.first.states.shape[1],
        "cameras": found.cameras,
        "validation": found.validation,
    }
