"""A passing copy of something in a bucket, for a library that reads from a disk alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swm_ray.buckets.path import AnyPath, BucketPath
from swm_ray.buckets.service import side_by_side
from swm_ray.errors import InputError
from swm_ray.storage.files import remove_tree, temporary_name, writing
from swm_ray.storage.node_cache import node_folder, own_scratch


@contextmanager
def on_disk(path: AnyPath) -> Iterator[Path]:
    if isinstance(path, Path):
        yield path
        return
    if not path.exists():
        raise InputError(f"{path}: does not exist")
    scratch = temporary_name(own_scratch() / "download")
    try:
        download(path, scratch / path.name)
        yield scratch / path.name
    finally:
        remove_tree(scratch)


def download(source: BucketPath, target: Path) -> None:
    """A file, or a folder with all that is in it."""

    def fetch(name: str) -> None:
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"{source}/{name}: has a name that would lead out of its folder")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).download(target / name)

    with writing(node_folder()):
        side_by_side(fetch, [""] if source.is_file() else source.files())
