"""What every worker process does before its first job."""

import gc
import os
import pickle
from typing import TYPE_CHECKING, Any

from swm_ray.cluster.local import USER_HOME
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.config.components import import_from, module_folders
from swm_ray.errors import RunError

if TYPE_CHECKING:
    import torch

_FULL_COLLECTION_EVERY = 500  # collections of the middle generation. Python's own is 10


def restore_home() -> None:
    """A private Ray's workers inherit its private HOME. Users' code expects their own."""
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]


def _spare_collections() -> None:
    """Importing torch and timm sets off many full garbage collections, which find nothing."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _FULL_COLLECTION_EVERY)


class Parcel:
    """A value for a worker, which opens it once it can import the user's classes in it."""

    def __init__(self, value: Any) -> None:
        from ray import cloudpickle

        self._folders, self._pickled = module_folders(), cloudpickle.dumps(value)

    def open(self) -> Any:
        _spare_collections()  # unpickling is what imports torch
        for folder in self._folders:
            import_from(folder)
        return pickle.loads(self._pickled)


def prepare_torch(shape: WorkerSpec) -> "torch.device":
    import torch

    torch.set_num_threads(max(1, shape.cpus))
    return use_gpu() if shape.gpu else torch.device("mps" if shape.mps else "cpu")


def use_gpu() -> "torch.device":
    """The GPU that this worker holds. It never falls back on the CPU."""
    import torch

    if not torch.cuda.is_available():
        raise RunError(
            "Ray gave a worker a GPU, but torch cannot use it. Install NVIDIA's driver and a "
            "CUDA build of torch on that node, or set runtime.device=cpu"
        )
    torch.set_float32_matmul_precision("high")
    return torch.device("cuda", torch.cuda.current_device())
