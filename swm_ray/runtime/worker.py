"""What every worker process does before its first job."""

import gc
import os
import pickle
from typing import TYPE_CHECKING

from swm_ray.errors import RunError
from swm_ray.runtime.local import USER_HOME
from swm_ray.runtime.resources import Shape

if TYPE_CHECKING:
    import torch

_FULL_COLLECTION_EVERY = 500  # collections of the middle generation. Python's own is 10


def restore_home() -> None:
    """A private Ray's workers inherit its private HOME. Users' code expects their own."""
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]


def spare_collections() -> None:
    """Importing torch and timm sets off many full garbage collections, which find nothing."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _FULL_COLLECTION_EVERY)


def run_pickled(work: bytes) -> None:
    """Unpickling is what imports torch, so it waits until the process is ready for that."""
    spare_collections()
    pickle.loads(work)()


def prepare_torch(shape: Shape) -> "torch.device":
    import torch

    torch.set_num_threads(max(1, shape.cpus))
    return use_gpu() if shape.gpu else torch.device("cpu")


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


def seed_torch(seed: int, device: "torch.device") -> None:
    """The CPU and this device alone, where `torch.manual_seed` would seed every device."""
    import torch

    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
