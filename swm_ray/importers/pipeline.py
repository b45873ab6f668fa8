"""An import from end to end. The data set appears whole or not at all."""

import hashlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Protocol

from swm_ray.data.dataset import EPISODES, RECORD, Dataset
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.files import nearest_existing, read_json, write_json, writing
from swm_ray.data.leftovers import scratch_folder
from swm_ray.data.shards import cut
from swm_ray.errors import InputError, RunError
from swm_ray.importers.conversion import Conversion
from swm_ray.importers.detection import detect, open_source
from swm_ray.importers.options import Options
from swm_ray.importers.source import blame
from swm_ray.importers.survey import survey
from swm_ray.log import notice

# A shard is the unit of training's work, so long episodes go fewer to a shard.
_SHARD_EPISODES, _SHARD_FRAMES = 16, 4096


class Meter(Protocol):
    def update(self, done: int) -> None: ...


Meters = Callable[[str, int, str], AbstractContextManager[Meter]]  # label, total, unit


def import_dataset(path: Path, out: Path, options: Options, meters: Meters) -> bool:
    """False if `out` holds this very import already."""
    with blame(path):
        kind = detect(path, options.format)
        origin = _fingerprint(path, out, options)
    if (out / RECORD).is_file() and read_json(out / RECORD).get("origin") == origin:
        Dataset.open(out).store.verify()
        return False
    with writing(out), ExitStack() as stack:
        stage = _make_stage(out, stack)
        with blame(path):
            source = open_source(kind, path)
            count = min(source.episodes, options.episodes or source.episodes)
            with meters("check", count, "episodes") as meter:
                found = survey(source, options, meter.update)
        if found.unused:
            notice(f"Keys not imported: {', '.join(found.unused)}")
        size = max(1, min(_SHARD_EPISODES, _SHARD_FRAMES * found.episodes // found.frames))
        store = EpisodeStore(stage / EPISODES, cut(found.episodes, size))
        with meters("import", found.frames, "frames") as meter:
            conversion = Conversion(found, options, meter.update)
            with closing(conversion.episodes(source)) as episodes:
                for shard, span in enumerate(store.spans):
                    store.write_episodes(shard, islice(episodes, len(span)), frame_stride=1)
        if conversion.frames != found.frames:
            raise RunError(
                f"{path}: changed during the import. Repeat it once nothing writes there"
            )
        space = found.space
        record = {
            "name": out.name,
            "source": kind,
            "episodes": found.episodes,
            "frames": found.frames,
            "longest": found.longest,
            "shard_episodes": size,
            "frame_shape": store.frame_shape,
            "action_bounds": [space.low, space.high],
            "choices": None if space.choices is None else list(space.choices),
            "proprio_width": found.proprio_width,
            "state_width": found.state_width,
            "hash": store.content_hash(),
            "validation": found.validation,
            "keys": found.keys._asdict(),
            "pixel_range": found.scale[:2],
            "skipped": found.skipped,
            "origin": origin,
        }
        write_json(stage / RECORD, record)
        out.parent.mkdir(parents=True, exist_ok=True)
        stage.rename(out)  # fails if anything but an empty folder took the name meanwhile
    return True


def _make_stage(out: Path, stack: ExitStack) -> Path:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        holds = "a data set from other files or flags" if (out / RECORD).exists() else "other data"
        raise InputError(f"--out: {out} holds {holds}. Name a new folder, or delete that one")
    if out.is_mount() or out == Path.cwd():
        raise InputError(f"--out: {out} is in use, and cannot be replaced. Name a folder inside it")
    nearest = nearest_existing(out.parent)
    try:
        return stack.enter_context(scratch_folder(nearest / out.name)) / "dataset"
    except OSError as error:
        raise InputError(
            f"--out: cannot write in {nearest}: {error.strerror}. Name another folder"
        ) from None


def _fingerprint(path: Path, out: Path, options: Options) -> str:
    """Of the flags, and of each file's name, size and date. Reading them all could take an hour."""
    digest = hashlib.sha256(repr(options).encode())

    def add(file: Path) -> None:
        if file.exists():
            facts = str(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns
            digest.update(ascii(facts).encode())

    if path.is_file():
        add(path)
    seen = {out}
    for folder, inner, names in os.walk(path, followlinks=True):
        real = Path(folder).resolve()
        inner[:] = [] if real in seen else sorted(name for name in inner if name[0] != ".")
        for name in () if real in seen else sorted(name for name in names if name[0] != "."):
            add(Path(folder, name))
        seen.add(real)
    return digest.hexdigest()
