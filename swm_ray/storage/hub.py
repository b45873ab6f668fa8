"""Pretrained weights and recorded data, named as a local path or as a Hugging Face repository."""

import re
from pathlib import Path

from swm_ray.errors import InputError
from swm_ray.log import notice

_FILE = "model.safetensors"
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")
# A repository's main branch can move, and results would move with it.
_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def names_repository(name: str) -> bool:
    looks_so = _REPOSITORY.fullmatch(name) and not name.lower().endswith(_SUFFIXES)
    return bool(looks_so) and not Path(name).exists()


def weights_file(key: str, name: str) -> Path:
    """Downloaded if need be. `key` names the setting in a refusal."""
    path = _download(key, name) if names_repository(name) else Path(name).expanduser()
    if path.is_dir():
        path /= _FILE
    if not path.is_file():
        raise InputError(f"{key}: {path} does not exist. Name a file, or a Hugging Face repository")
    return path


def _download(key: str, repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(repository)
    try:
        if isinstance(cached := try_to_load_from_cache(repository, _FILE, revision=revision), str):
            return Path(cached)
        notice(f"Fetching {repository} from Hugging Face")
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # the hub's client raises those of several HTTP libraries
        raise InputError(
            f"{key}: cannot fetch {_FILE} of '{repository}': "
            f"{_first_line(error)}\n"
            "Check the name and the network, or name a local file"
        ) from None


def dataset_folder(name: str) -> Path | None:
    """The downloaded copy of `owner/name` or `owner/name@revision`. None if that is a path."""
    repository, _, revision = name.partition("@")
    # Under a folder that is here, a name that is not is a slip, and goes to no server.
    if not _REPOSITORY.fullmatch(repository) or Path(repository).parent.exists():
        return None
    from huggingface_hub import snapshot_download

    notice(f"Fetching the data set {repository} from Hugging Face")
    try:
        return Path(snapshot_download(repository, repo_type="dataset", revision=revision or None))
    except Exception as error:
        raise InputError(
            f"{name}: does not exist here, and cannot be fetched from Hugging Face: "
            f"{_first_line(error)}\nCheck the name and the network. A private set needs HF_TOKEN"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0][:200]
