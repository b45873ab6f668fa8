"""Pickles and PyTorch files, read as data."""

import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.errors import InputError


class _Type:
    """NumPy's own classes trust the state that a pickle gives them, so these stand in."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufU][0-9]+", code):
            raise InputError("holds objects, not numbers. Save it as a plain list")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list[Any]):
    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.extend(_values(state[-1], state[-3]))


def _values(content: bytes, kind: _Type, *_: object) -> list[Any]:
    return np.frombuffer(content, kind.dtype).tolist()


_STAND_INS = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, content: _values(content, kind)[0],
    "numpy.core.numeric._frombuffer": _values,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
}


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if wanted not in _STAND_INS:
            raise _would_run(wanted)
        return _STAND_INS[wanted]


def _would_run(function: str) -> InputError:
    return InputError(
        f"is a pickle that would run code ({function}), so it was not loaded. "
        "Get the file again from a source that you trust, or save plain numbers in it"
    )


def read_list(path: Path) -> list[Any]:
    """A pickled list, or flat array, of numbers or text."""
    with path.open("rb") as file:
        content = _Reader(file).load()
    if not isinstance(content, list | tuple):
        raise InputError(f"holds a {type(content).__name__}. Save a list in it")
    return list(content)


def read_tensor(path: Path) -> NDArray:
    """The tensor of a `.pth` file, through a memory map where the file's version allows one."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # of pickle protocols
            content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        # PyTorch's own message advises loading the file unsafely.
        if called := re.search(r"GLOBAL (\S+)", str(error)):
            raise _would_run(called[1]) from None
        raise InputError(
            "is damaged, or a pickle of more than a tensor, so it was not loaded. Copy it again"
        ) from None
    if not isinstance(content, torch.Tensor):
        raise InputError(f"holds a {type(content).__name__}. Save one tensor in it")
    return (content.float() if content.dtype == torch.bfloat16 else content).detach().numpy()
