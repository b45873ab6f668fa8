"""A source's format, from the names of its files. No decoder is loaded until one is needed."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from swm_ray.data.dataset import RECORD
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.source import Source, blame, entries, files
from swm_ray.data.importers.splits import joined, split_folders
from swm_ray.errors import InputError

HDF5 = (".h5", ".hdf5", ".hdf")
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")


def _is_dino_wm(path: Path) -> bool:
    return (path / "states.pth").exists() or (path / "obses").is_dir()


def minari_folder(path: Path) -> Path | None:
    for folder in (path / "data", path):
        stored = (folder / "main_data.hdf5").exists() or any(folder.glob("0/part-*"))
        if stored and (folder / "metadata.json").is_file():
            return folder
    return None


def video_folders(path: Path) -> list[Path]:
    found = [folder for folder in entries(path) if folder.is_dir() and files(folder, VIDEOS)]
    return [] if set(found) <= set(split_folders(path)) else found


def _itself_or_inside(path: Path, matches: Callable[[Path], bool]) -> list[Path]:
    if matches(path):
        return [path]
    return [one for one in entries(path) if matches(one) and one not in split_folders(path)]


def zarr_stores(path: Path) -> list[Path]:
    def matches(one: Path) -> bool:
        zipped = one.name.lower().endswith(".zarr.zip")
        return zipped or (one / ".zgroup").is_file() or (one / "zarr.json").is_file()

    return _itself_or_inside(path, matches)


def lance_tables(path: Path) -> list[Path]:
    return _itself_or_inside(path, lambda one: (one / "_versions").is_dir())


def rlds_folders(path: Path) -> list[Path]:
    names = ("features.json", "dataset_info.json")
    return _itself_or_inside(path, lambda one: all((one / name).is_file() for name in names))


_LAYOUTS: dict[str, tuple[Callable[[Path], object], str]] = {
    "dino-wm": (_is_dino_wm, "states.pth and obses/"),
    "minari": (minari_folder, "data/metadata.json beside the episodes"),
    "lerobot": (lambda path: (path / "meta/info.json").is_file(), "meta/info.json"),
    "zarr": (zarr_stores, "a .zarr folder or a .zarr.zip file"),
    "lance": (lance_tables, "a .lance table"),
    "rlds": (rlds_folders, "features.json beside TFRecord files"),
    "hdf5": (lambda path: files(path, HDF5), ".h5 or .hdf5 files"),
    "npz": (lambda path: files(path, (".npz",)), "an .npz file an episode"),
    "videos": (
        lambda path: files(path, VIDEOS) or video_folders(path),
        "videos, each beside a file of actions",
    ),
}


def open_source(path: Path, options: ImportOptions) -> tuple[str, Source]:
    """The format, and the episodes in `path` or else in its `train`, `val` and `test` folders."""
    if not path.exists():
        raise InputError("does not exist. Name the data set's folder or file")
    if not os.access(path, os.R_OK):
        raise InputError("may not be read. Change its permissions")
    kind = options.format
    layouts = [_LAYOUTS[kind]] if kind else _LAYOUTS.values()
    whole = any(matches(path) for matches, _ in layouts)
    parts = {}
    for folder in [path] if whole else split_folders(path) or [path]:
        with blame(folder):
            kind = _detect(folder, kind)
            reader = import_module(f"swm_ray.data.importers.formats.{kind.replace('-', '_')}")
            parts[folder.name] = reader.read(folder, options)
    return str(kind), joined(parts)


def _detect(path: Path, stated: str | None) -> str:
    if stated:
        if not (_LAYOUTS[stated][0](path) or (stated == "hdf5" and path.is_file())):
            raise InputError(f"the format {stated} needs {_LAYOUTS[stated][1]}, and there are none")
        return stated
    if (path / RECORD).exists():
        raise InputError("is an imported data set already. Pass it to `train swm --data`")
    found = [name for name, (matches, _) in _LAYOUTS.items() if matches(path)]
    # These hold videos and HDF5 files of their own, or have them beside.
    found = [name for name in found if name not in ("hdf5", "npz", "videos")] or found
    if found == ["npz", "videos"]:
        stems = tuple(video.stem for video in files(path, VIDEOS))
        if stems and all(file.stem.startswith(stems) for file in files(path, (".npz",))):
            return "videos"
    if len(found) > 1:
        raise InputError(f"could be read as {' or '.join(found)}. Choose with --format")
    if not found:
        layouts = "".join(f"\n  {name:<8} {needs}" for name, (_, needs) in _LAYOUTS.items())
        raise InputError(f"has no known layout. Name a folder that holds one of these:{layouts}")
    return found[0]
