"""The folder of a comparison. Only files that an earlier one wrote, unedited, are replaced."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError
from swm_ray.storage.files import (
    DamagedError,
    file_digest,
    obstacle,
    read_json,
    write_bytes,
    write_json,
)

PAGE = "comparison.html"
RECORD = "comparison.json"

_LEDGER = ".comparison-files.json"
_ALWAYS = (PAGE, RECORD, "ranking.csv", "ranking.tex", "scores.csv")


class OutputFolder:
    def __init__(self, path: AnyPath) -> None:
        self.path = path
        if blocked := obstacle(path):
            raise InputError(f"--out: {blocked} is not a folder that can be written to")
        self._ledger = self._read_ledger()
        self._check_free(_ALWAYS)

    def write(self, contents: Mapping[str, bytes]) -> list[AnyPath]:
        self._check_free(contents)
        digests = {name: [hashlib.sha256(one).hexdigest()] for name, one in contents.items()}
        # Both versions are listed until the end, so that an interrupted write can be repeated.
        both = {name: self._ledger.get(name, []) + new for name, new in digests.items()}
        write_json(self.path / _LEDGER, {"files": self._ledger | both})
        for name, content in contents.items():
            write_bytes(self.path / name, content)
        for name in self._ledger.keys() - contents.keys():
            if self._is_ours(name):
                (self.path / name).unlink(missing_ok=True)
        write_json(self.path / _LEDGER, {"files": digests})
        return [self.path / name for name in contents]

    def _read_ledger(self) -> dict[str, list[str]]:
        path = self.path / _LEDGER
        files = read_json(path).get("files") if path.exists() else {}
        if not isinstance(files, dict) or not all(
            Path(name).name == name and isinstance(digests, list) for name, digests in files.items()
        ):
            raise DamagedError(f"{path}: is damaged. Choose another --out")
        return files

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and file_digest(path) in self._ledger.get(name, ())

    def _check_free(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.path / name
            taken = os.path.lexists(path) if isinstance(path, Path) else path.exists()
            if taken and not self._is_ours(name):
                cause = "has been edited" if name in self._ledger else "was not written by compare"
                raise InputError(
                    f"{self.path / name}: {cause}, and would be replaced. Move it, or choose "
                    "another --out"
                )
